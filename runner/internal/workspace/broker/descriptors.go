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

// This file finds the paths of a caller's descriptors, through the magic links in /proc.

// lookupDescriptor finds the entry of a file that the caller has open on the read-only mount. One that is
// open in the twin needs no decision.
func lookupDescriptor(c *call, fd int) *name {
	var stat unix.Statx_t
	link := descriptorLink(c, fd, func(link string) error { return unix.Statx(cwd, link, 0, unix.STATX_INO|unix.STATX_MNT_ID, &stat) })
	id := fileat.Inode{Device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), Number: stat.Ino}
	if link == "" {
		return nil
	} else if c.broker.twinMounts[stat.Mnt_id] {
		if c.twinLink = link; !c.broker.passedForReading[id] {
			return nil
		}
	}
	abs, ok := readProcLink(c, link)
	for _, d := range c.broker.drafts {
		if d.inode == id {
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

// twinEntry describes the file of one of the broker's descriptors. It returns nil unless that is open in the twin.
func (b *Broker) twinEntry(fd int) *Entry {
	var mount unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &mount) != nil || !b.twinMounts[mount.Mnt_id] {
		return nil
	}
	abs, err := fileat.Readlink(cwd, ownPath(fd))
	entry := &Entry{Position: b.Rules.At(abs), Dir: -1, Exists: true}
	if err != nil || unix.Fstat(fd, &entry.Stat) != nil {
		return nil
	}
	return entry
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

// readProcLink returns the sandbox's path of the file behind a magic link, if it has one.
func readProcLink(c *call, link string) (string, bool) {
	text, err := fileat.Readlink(cwd, link)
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
	// The kernel adds this to the path of a file that was deleted, or opened with O_TMPFILE. A file may also have such a name.
	var stat unix.Stat_t
	if strings.HasSuffix(text, " (deleted)") && (unix.Stat(link, &stat) != nil || stat.Nlink == 0 ||
		errors.Is(unix.Fstatat(c.broker.Twin, "."+text, &stat, unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT)) {
		other, known := c.broker.linkedAs[fileat.InodeOf(&stat)]
		var now unix.Stat_t
		return other, known && c.broker.ServesInodes && unix.Fstatat(c.broker.Twin, "."+other, &now, unix.AT_SYMLINK_NOFOLLOW) == nil && now.Ino == stat.Ino
	}
	return text, strings.HasPrefix(text, "/")
}

// ownDescriptor recognises /proc/self/fd/N.
func ownDescriptor(c *call, abs string) (fd int, ok bool) {
	number, ok := strings.CutPrefix(abs, "/proc/"+c.procPath("fd/"))
	fd, err := strconv.Atoi(number)
	return fd, ok && err == nil && fd >= 0
}
