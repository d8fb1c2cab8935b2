package broker

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// name is a directory entry, which may not exist. The decision is made on its position, and the change is
// made at Dir and Base, which were opened by that very path with no link followed. So a mistake in
// working out which entry the caller means cannot get a change past the rules.
// Dir is -1 inside a denied directory, where the broker does not look.
type name struct {
	Entry
	parent *policy.Region
	// slash is "/" if the path ended with one.
	slash string
	// file is open on the entry with O_PATH if the caller named it by a descriptor, and is -1 otherwise.
	file int
}

// lookupEntry finds the entry that a call creates, removes or renames. It returns nil for a path that leads nowhere.
func lookupEntry(c *call, ref reference) (n *name) {
	defer func() { c.unresolved = c.unresolved || n == nil }()
	text, ok := c.text(ref.address)
	if !ok {
		return nil
	}
	return lookupEntryText(c, ref.dir, text)
}

func lookupEntryText(c *call, dir int, text string) *name {
	trimmed := strings.TrimRight(text, "/")
	if last := trimmed[strings.LastIndexByte(trimmed, '/')+1:]; last == "" || last == "." || last == ".." {
		return nil
	}
	n := lookupPath(c, dir, trimmed, false)
	if n != nil && trimmed != text {
		n.slash = "/"
	}
	return n
}

// lookupFile finds the file that a call opens or changes.
func lookupFile(c *call, ref reference) (n *name) {
	defer func() { c.unresolved = c.unresolved || n == nil }()
	if ref.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return nil
	}
	text, ok := "", true
	if !ref.isDescriptor {
		text, ok = c.text(ref.address)
	}
	switch {
	case !ok, ref.isDescriptor && ref.dir < 0:
		return nil
	case text == "" && (ref.isDescriptor || ref.flags&unix.AT_EMPTY_PATH != 0):
		n := lookupDescriptor(c, ref.dir)
		// The calls that take only a descriptor refuse one that was opened with O_PATH.
		if n != nil && ref.isDescriptor {
			if fd, err := c.copyDescriptor(ref.dir); err == nil {
				if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_PATH != 0 {
					return nil
				}
			}
		}
		return n
	case text == "":
		return nil
	}
	mustBeDir := strings.HasSuffix(text, "/") || strings.HasSuffix(text, "/.") || text == "."
	n = lookupPath(c, ref.dir, text, mustBeDir || ref.flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	if n != nil && mustBeDir && n.Dir >= 0 && (!n.Exists || n.Type() != unix.S_IFDIR) {
		return nil
	}
	return n
}

// lookupPath resolves a path as the caller would.
func lookupPath(c *call, dir int, text string, follow bool) *name {
	root, start, ok := "/", "", true
	if c.broker.chrooted {
		root, ok = readProcLink(c, c.procPath("root"))
	}
	if start = root; ok && text[0] != '/' {
		link := descriptorLink(c, dir, func(link string) (err error) { start, err = fileat.Readlink(cwd, link); return err })
		start, ok = sandboxPath(c, link, start)
		if inProc, _ := path.Match("/proc/*/fd", start); !ok && c.broker.ServerRoot != "" || inProc && c.broker.ServesInodes {
			// A file server reopens a file through a descriptor for its own /proc/self/fd.
			if fd, err := strconv.Atoi(text); err == nil {
				return lookupDescriptor(c, fd)
			}
		}
		ok = ok && link != ""
	}
	if !ok {
		return nil
	}
	// Most paths contain no link, no ".." and no final ".", and take one system call.
	if !strings.Contains("/"+text+"/", "/../") && !strings.HasSuffix("/"+strings.TrimRight(text, "/"), "/.") {
		n, err := openNameFrom(c, start, path.Join(start, text))
		if err == nil && (!follow || !n.Exists || n.Type() != unix.S_IFLNK) {
			return n
		} else if err != nil && !errors.Is(err, unix.ELOOP) {
			c.noteFailure(path.Dir(path.Join(start, text)), err)
			return nil
		}
	}
	abs, ok := walk(c, root, start, text, follow)
	if !ok {
		return nil
	}
	n, _ := openName(c, abs)
	return n
}

// noteFailure is told why a directory on a call's path could not be reached.
func (c *call) noteFailure(dir string, err error) {
	if !c.unresolved && errors.Is(err, unix.ENOENT) {
		at := c.broker.Rules.At(dir)
		c.missing = c.broker.brokers(at.Region()) && !at.Denied()
	}
}

func openName(c *call, abs string) (*name, error) { return openNameFrom(c, path.Dir(abs), abs) }

// openNameFrom opens the parent of a clean path in the twin, and follows no link. The caller has reached
// start already, so the modes of the directories above it do not matter.
func openNameFrom(c *call, start, abs string) (n *name, err error) {
	parent := c.broker.Rules.At(path.Dir(abs))
	n = &name{Entry: Entry{Position: parent, Dir: -1, Base: "."}, parent: parent.Region(), file: -1}
	if abs != "/" {
		n.Base = path.Base(abs)
		n.Position = parent.Child(n.Base)
	}
	if parent.Denied() {
		return n, nil
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY
	n.Dir, err = c.keep(hostpath.Open(c.broker.Twin, "."+parent.Path, flags))
	if !policy.Within(parent.Path, start) {
		start = parent.Path
	}
	if errors.Is(err, unix.EACCES) {
		err = OverridingModes(func() (err error) { n.Dir, err = c.keep(hostpath.Open(c.broker.Twin, "."+start, flags)); return err })
		if err == nil {
			n.Dir, err = c.keep(hostpath.Open(n.Dir, "./"+parent.Path[len(start):], flags))
		}
	}
	if err != nil {
		return nil, err
	}
	err = unix.Fstatat(n.Dir, n.Base, &n.Stat, unix.AT_SYMLINK_NOFOLLOW)
	if n.Exists = err == nil; err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, err
	}
	return n, nil
}
