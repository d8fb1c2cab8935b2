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

// rules says what the guards ask of each path.
type rules struct {
	tree *policy.Tree
	// leading holds the directories that a protected path is spelt through.
	leading map[string]*policy.Guard
}

func arrange(guards *protocol.Guards) rules {
	r := rules{tree: policy.Arrange(guards.Layout, guards.Grants, guards.Guards), leading: map[string]*policy.Guard{}}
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
				r.leading[abs] = guard
			}
		}
	}
	return r
}

// at returns the entry of a path whose type is not known yet.
func (r rules) at(abs string) entry {
	if abs == "/" {
		return entry{path: abs, cursor: r.tree.At(abs), kind: unix.DT_DIR}
	}
	dir := path.Dir(abs)
	return entry{path: dir, cursor: r.tree.At(dir)}.child(path.Base(abs), unix.DT_UNKNOWN)
}

// protection returns the guard that protects an entry. A file or a link that stands
// where a protected path needs a directory can redirect it, as a .git file does, and
// so is protected too.
func (r rules) protection(e entry) *policy.Guard {
	if e.begins != nil && e.begins.Kind == policy.PathProtect {
		return e.begins
	}
	if e.begins == nil && e.kind != unix.DT_DIR {
		return r.leading[e.path]
	}
	return nil
}

// quarantine moves a protected path that appeared to a name that nothing runs.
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
	// A name may be too long to take a suffix.
	stem := name[:min(len(name), unix.NAME_MAX-len(quarantineSuffix)-12)]
	for attempt, aside := 1, stem+quarantineSuffix; ; attempt++ {
		switch err := unix.Renameat2(dir, name, dir, aside, unix.RENAME_NOREPLACE); {
		case err == nil:
			notify(protocol.Quarantine{Path: abs, To: aside, Rule: guard.Rule()})
			return nil
		case !errors.Is(err, unix.EEXIST):
			return fmt.Errorf("moving it to %s: %w", aside, err)
		}
		aside = stem + "." + strconv.Itoa(attempt+1) + quarantineSuffix
	}
}
