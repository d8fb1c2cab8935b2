package masks

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const quarantineSuffix = ".sbxc-quarantine"

// rules finds the guard that applies to a path.
type rules struct {
	tree *policy.Tree
	// ancestors maps each directory in the literal prefix of a protect entry to that entry.
	ancestors map[string]*policy.Guard
}

func newRules(guards *protocol.Guards) rules {
	r := rules{tree: policy.Arrange(guards.Layout, guards.Grants, guards.Guards), ancestors: map[string]*policy.Guard{}}
	for i := range guards.Guards {
		guard := &guards.Guards[i]
		fixed, globs := guard.Fixed()
		if guard.Kind != policy.PathProtect || fixed == "" {
			continue
		}
		for _, abs := range []string{guards.Layout.Expand(fixed), guards.Layout.Resolve(fixed)} {
			if _, link := guards.Layout.Links[abs]; len(globs) == 0 && !link {
				abs = path.Dir(abs)
			}
			for ; abs != "/"; abs = path.Dir(abs) {
				r.ancestors[abs] = guard
			}
		}
	}
	return r
}

// entryAt returns the entry for a path whose file type is not known yet.
func (r rules) entryAt(abs string) entry {
	if abs == "/" {
		return entry{path: abs, cursor: r.tree.At(abs), kind: unix.DT_DIR}
	}
	dir := path.Dir(abs)
	return entry{path: dir, cursor: r.tree.At(dir)}.child(path.Base(abs), unix.DT_UNKNOWN)
}

// protection returns the guard that protects an entry. A file or a symbolic link in the place
// of a protected path's ancestor directory is protected too, because it can redirect the path,
// as a .git file does.
func (r rules) protection(e entry) *policy.Guard {
	if e.guardRoot != nil && e.guardRoot.Kind == policy.PathProtect {
		return e.guardRoot
	}
	if e.guardRoot == nil && e.kind != unix.DT_DIR {
		return r.ancestors[e.path]
	}
	return nil
}

// quarantine renames a protected path that has appeared, so that no tool on the host runs it.
func quarantine(abs string, guard *policy.Guard, notify func(protocol.Quarantine)) error {
	if strings.HasSuffix(abs, quarantineSuffix) {
		return nil
	}
	dir, err := hostpath.Open(unix.AT_FDCWD, path.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := path.Base(abs)
	// Shorten a long name, to leave room for a number and the suffix.
	prefix := name[:min(len(name), unix.NAME_MAX-len(quarantineSuffix)-12)]
	for attempt, newName := 1, prefix+quarantineSuffix; ; attempt++ {
		switch err := unix.Renameat2(dir, name, dir, newName, unix.RENAME_NOREPLACE); {
		case err == nil:
			notify(protocol.Quarantine{Path: abs, To: newName, Rule: guard.Rule()})
			return nil
		case !errors.Is(err, unix.EEXIST):
			return fmt.Errorf("renaming it to %s: %w", newName, err)
		}
		newName = prefix + "." + strconv.Itoa(attempt+1) + quarantineSuffix
	}
}
