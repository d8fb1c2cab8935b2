package broker

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// maxLinks is the kernel's limit on the links in one path.
const maxLinks = 40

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

// lookupEntry finds the entry that a call creates, removes or renames. It returns nil whenever the kernel
// can give the answer itself, which it does for a path that leads nowhere.
func lookupEntry(c *call, ref reference) *name {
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
func lookupFile(c *call, ref reference) *name {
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
	n := lookupPath(c, ref.dir, text, mustBeDir || ref.flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	if n != nil && mustBeDir && n.Dir >= 0 && (!n.Exists || n.Type() != unix.S_IFDIR) {
		return nil
	}
	return n
}

// lookupDescriptor finds the entry of a file that the caller has open on the read-only mount. One that is
// open in the twin needs no broker.
func lookupDescriptor(c *call, fd int) *name {
	var stat unix.Statx_t
	link := descriptorLink(c, fd, func(link string) error { return unix.Statx(cwd, link, 0, unix.STATX_INO|unix.STATX_MNT_ID, &stat) })
	if link == "" || c.broker.twinMounts[stat.Mnt_id] {
		return nil
	}
	abs, ok := readProcLink(c, link)
	for _, d := range c.broker.drafts {
		if d.inode == (inode{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}) {
			abs = d.path()
			ok = abs != "" && unix.Statx(int(d.real.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_INO, &stat) == nil
		}
	}
	if !ok {
		return nil
	}
	// The caller has the file open, so the modes of the directories above it do not matter.
	var n *name
	err := OverridingModes(func() (err error) {
		if n, err = openName(c, abs); err == nil && n.Exists {
			n.file, err = c.keep(hostpath.Open(n.Dir, n.Base, unix.O_PATH|unix.O_NOFOLLOW))
		}
		return err
	})
	if err != nil || !n.Exists || n.Stat.Ino != stat.Ino {
		return nil
	}
	return n
}

// descriptorLink calls use on the magic link of one of the caller's descriptors. It returns the link if that worked.
func descriptorLink(c *call, fd int, use func(link string) error) string {
	link := c.procPath("cwd")
	if fd != cwd {
		link = c.procPath("fd/" + strconv.Itoa(fd))
	}
	err := use(link)
	if errors.Is(err, unix.EACCES) && fd != cwd {
		if fd, err = c.copyDescriptor(fd); err == nil {
			link = ownPath(fd)
			err = use(link)
		}
	}
	if err != nil {
		return ""
	}
	return link
}

func readlink(name string) (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlink(name, buffer[:])
	return string(buffer[:max(n, 0)]), err
}

// readProcLink returns the sandbox's path of the file behind a magic link, if it has one.
func readProcLink(c *call, link string) (string, bool) {
	text, err := readlink(link)
	if err != nil {
		return "", false
	}
	return sandboxPath(c, link, text)
}

func sandboxPath(c *call, link, text string) (string, bool) {
	if root := c.broker.ServerRoot; root != "" {
		if !policy.Within(text, root) {
			return "", false
		}
		text = path.Join("/", text[len(root):])
	}
	// The kernel adds this to the path of a file that was deleted. A file may also have such a name.
	var stat unix.Stat_t
	if strings.HasSuffix(text, " (deleted)") && (unix.Stat(link, &stat) != nil || stat.Nlink == 0) {
		return "", false
	}
	return text, strings.HasPrefix(text, "/")
}

// lookupPath resolves a path as the caller would.
func lookupPath(c *call, dir int, text string, follow bool) *name {
	root, start, ok := "/", "", true
	if c.broker.chrooted {
		root, ok = readProcLink(c, c.procPath("root"))
	}
	if start = root; ok && text[0] != '/' {
		link := descriptorLink(c, dir, func(link string) (err error) { start, err = readlink(link); return err })
		if start, ok = sandboxPath(c, link, start); !ok && c.broker.ServerRoot != "" {
			// gVisor's file server reopens a file through a descriptor for its own /proc/self/fd.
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

// walk resolves a path one name at a time, in the tree that the workload sees, masks included.
func walk(c *call, root, at, text string, follow bool) (string, bool) {
	names := strings.Split(text, "/")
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
			if n == nil {
				return "", false
			}
			at = n.Path
			continue
		case last && !follow && step != "." && step != "..":
			return next, true
		default:
			err = unix.Lstat(next, &stat)
		}
		switch {
		case last && errors.Is(err, unix.ENOENT):
			return next, true
		case err != nil:
			return "", false
		case step == "." || step == ".." && at == root:
		case stat.Mode&unix.S_IFMT != unix.S_IFLNK:
			at = path.Clean(next)
		default:
			if target, err = readlink(next); err != nil || links >= maxLinks {
				return "", false
			}
			// A magic link is written as seen from the sandbox's root.
			if links++; policy.Within(next, "/proc") && path.IsAbs(target) {
				at = "/"
			} else if path.IsAbs(target) {
				at = root
			}
			if last && strings.HasSuffix(target, "/") {
				target += "."
			}
			names = append(strings.Split(target, "/"), names...)
		}
	}
	return at, true
}

// ownDescriptor recognises /proc/self/fd/N.
func ownDescriptor(c *call, abs string) (fd int, ok bool) {
	number, ok := strings.CutPrefix(abs, "/proc/"+c.procPath("fd/"))
	fd, err := strconv.Atoi(number)
	return fd, ok && err == nil && fd >= 0
}
