package broker

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// walk resolves a path one name at a time, in the tree that the workload sees, masks included.
func walk(c *call, root, at, text string, follow bool) (string, bool) {
	// The descriptor that the path starts at may be open on a link.
	if !isDirectory(at) {
		return "", false
	}
	names, mustBeDir := strings.Split(text, "/"), false
	for links := 0; len(names) > 0; {
		step := names[0]
		if names = names[1:]; step == "" {
			continue
		}
		next := strings.TrimSuffix(at, "/") + "/" + step
		if at == "/proc" && (step == "self" || step == "thread-self") {
			next = "/proc/" + strconv.Itoa(int(c.tid))
		}
		last := len(names) == 0
		var stat unix.Stat_t
		target, err := "", error(nil)
		switch fd, isOwn := ownDescriptor(c, next); {
		case isOwn && (follow || !last):
			// Only a file that is on the read-only mount needs the broker.
			n := lookupDescriptor(c, fd)
			if !last || mustBeDir || n != nil {
				c.twinLink = ""
			}
			if n == nil {
				return "", false
			}
			at = n.Path
			continue
		case last && !follow && step != "." && step != "..":
			return next, true
		default:
			err = inDirectory(at, next, func(dir int, name string) error { return unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) })
		}
		switch {
		case last && errors.Is(err, unix.ENOENT):
			return next, true
		case err != nil:
			if hasName(names) {
				c.noteFailure(at, err)
			}
			return "", false
		case step == "." || step == ".." && at == root:
		case stat.Mode&unix.S_IFMT != unix.S_IFLNK:
			at = path.Clean(next)
		default:
			err = inDirectory(at, next, func(dir int, name string) (err error) { target, err = fileat.Readlink(dir, name); return err })
			if err != nil || links >= hostpath.MaxLinks {
				return "", false
			}
			// A magic link is written as seen from the sandbox's root.
			if links++; policy.Within(next, "/proc") && path.IsAbs(target) {
				at = "/"
			} else if path.IsAbs(target) {
				at = root
			}
			// A final slash asks for a directory, but unlike "/." not for the right to search it. The empty
			// name that it leaves in names keeps the one before it from counting as the last.
			mustBeDir = mustBeDir || strings.HasSuffix(target, "/") && !hasName(names)
			names = append(strings.Split(target, "/"), names...)
		}
	}
	if mustBeDir && !isDirectory(at) {
		return "", false
	}
	return at, true
}

func hasName(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name != "" })
}

// inDirectory calls use on next, an entry of the directory at. The caller has reached that directory
// already, so the modes of those above it do not matter.
func inDirectory(at, next string, use func(dir int, name string) error) error {
	err := use(cwd, next)
	if !errors.Is(err, unix.EACCES) {
		return err
	}
	var dir int
	if err := OverridingModes(func() (err error) { dir, err = hostpath.Open(cwd, at, unix.O_PATH|unix.O_DIRECTORY); return err }); err != nil {
		return err
	}
	defer unix.Close(dir)
	return use(dir, next[strings.LastIndexByte(next, '/')+1:])
}

func isDirectory(abs string) bool {
	var stat unix.Stat_t
	lstat := func() error { return unix.Lstat(abs, &stat) }
	err := lstat()
	if errors.Is(err, unix.EACCES) {
		err = OverridingModes(lstat)
	}
	return err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
