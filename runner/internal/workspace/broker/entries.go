package broker

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

// This file has the calls that add and remove directory entries.

// addEntry decides on an entry that a call would create, and has add make it.
func addEntry(c *call, n *name, change Change, add func() error) reply {
	switch {
	case n == nil || !c.broker.brokers(n.parent), n.Exists && change.NewType == unix.S_IFSOCK:
		return passOn
	case n.Exists:
		return result(unix.EEXIST)
	}
	if refused := n.CheckCreate(change.NewType); refused != nil {
		return c.refuse(refused)
	}
	if change.NewType != unix.S_IFLNK && !change.Linked {
		if err := c.adoptUmask(); err != nil {
			return result(err)
		}
	}
	change.Kind, change.Entry = Create, &n.Entry
	return c.apply(change, func() reply { return result(add()) })
}

func mkdir(c *call, ref reference, mode uint32) reply {
	n := lookupEntry(c, ref)
	return addEntry(c, n, Change{NewType: unix.S_IFDIR, Mode: mode & 0o7777}, func() error { return unix.Mkdirat(n.Dir, n.Base, mode) })
}

func mknod(c *call, ref reference, mode uint32) reply {
	// The broker makes no device, not even the whiteout that needs no capability.
	kind := cmp.Or(mode&unix.S_IFMT, unix.S_IFREG)
	if kind != unix.S_IFREG && kind != unix.S_IFIFO && kind != unix.S_IFSOCK {
		return passOn
	}
	n := lookupEntry(c, ref)
	return addEntry(c, n, Change{NewType: kind, Mode: mode & 0o7777}, func() error { return unix.Mknodat(n.Dir, n.Base+n.slash, mode, 0) })
}

func symlink(c *call, targetAddress uint64, ref reference) reply {
	target, ok := c.text(targetAddress)
	if !ok || target == "" {
		return passOn
	}
	n := lookupEntry(c, ref)
	return addEntry(c, n, Change{NewType: unix.S_IFLNK, Target: target}, func() error { return unix.Symlinkat(target, n.Dir, n.Base+n.slash) })
}

func link(c *call, fromRef, toRef reference, flags int) reply {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return passOn
	}
	if fromRef.flags = flags & unix.AT_EMPTY_PATH; flags&unix.AT_SYMLINK_FOLLOW == 0 {
		fromRef.flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	from, to := lookupFile(c, fromRef), lookupEntry(c, toRef)
	if to == nil || !c.broker.brokers(to.parent) {
		return passOn
	} else if from == nil {
		var file int
		if file, from = openInTwin(c, fromRef); from == nil {
			return linkUnnamed(c, file, to)
		}
	}
	if from.Dir >= 0 && !from.Exists {
		return result(unix.ENOENT)
	} else if to.Exists && from.Dir >= 0 {
		return result(unix.EEXIST)
	} else if !c.broker.brokers(from.Region()) {
		return result(unix.EXDEV)
	}
	if refused := from.CheckModify(from.Type()); refused != nil {
		return c.refuse(refused)
	}
	return addEntry(c, to, Change{NewType: from.Type(), From: &from.Entry, Linked: true}, func() error {
		dir, base, follow := from.Dir, from.Base, 0
		// A file that is named by a descriptor may be in a directory that cannot be searched.
		if from.file >= 0 {
			dir, base, follow = cwd, ownPath(from.file), unix.AT_SYMLINK_FOLLOW
		}
		err := c.broker.makeLink(dir, base, to, follow)
		if err == nil && c.broker.Staged {
			err = checkStagedLink(from, to)
		}
		return err
	})
}

// makeLink makes a hard link. A file that had several names before keeps counting as shared, so a change
// under any name copies it.
func (b *Broker) makeLink(dir int, base string, to *name, flags int) error {
	if err := unix.Linkat(dir, base, to.Dir, to.Base+to.slash, flags); err != nil {
		return err
	}
	var stat unix.Stat_t
	if unix.Fstatat(to.Dir, to.Base, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Nlink == 2 {
		id := fileat.InodeOf(&stat)
		b.ownLinks[id], b.linkedAs[id] = true, to.Path
	}
	return nil
}

// linkUnnamed gives a name to a file that was opened with O_TMPFILE. file is -1 if the call means no such file.
func linkUnnamed(c *call, file int, to *name) reply {
	if file < 0 {
		return passOn
	} else if to.Exists {
		return result(unix.EEXIST)
	}
	return addEntry(c, to, Change{NewType: unix.S_IFREG, Linked: true}, func() error {
		return c.broker.makeLink(cwd, ownPath(file), to, unix.AT_SYMLINK_FOLLOW)
	})
}

// openInTwin opens the file of a reference to a descriptor that the broker passed to the caller. It returns
// the file's entry too, unless it has none, as after O_TMPFILE. Otherwise it returns -1.
func openInTwin(c *call, ref reference) (file int, n *name) {
	text, ok := c.text(ref.address)
	fd := ref.dir
	if !ok || text == "" && ref.flags&unix.AT_EMPTY_PATH == 0 {
		return -1, nil
	} else if text != "" {
		dir, number := path.Split(text)
		var err error
		if fd, err = strconv.Atoi(number); err != nil || !strings.HasSuffix(dir, "/fd/") || ref.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
			return -1, nil
		}
	}
	var stat unix.Statx_t
	if descriptorLink(c, fd, func(link string) (err error) {
		file, err = c.keep(unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0))
		return err
	}) == "" ||
		unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_MNT_ID, &stat) != nil || !c.broker.twinMounts[stat.Mnt_id] {
		return -1, nil
	}
	abs, err := fileat.Readlink(cwd, ownPath(file))
	if err != nil {
		return -1, nil
	}
	if n, err = openName(c, abs); err == nil && n.Exists && n.Stat.Ino == stat.Ino {
		return file, n
	} else if strings.HasSuffix(abs, " (deleted)") {
		return file, nil
	}
	return -1, nil
}

func unlink(c *call, ref reference, flags int) reply {
	n := lookupEntry(c, ref)
	switch {
	case n == nil || !c.broker.brokers(n.parent) || flags&^unix.AT_REMOVEDIR != 0:
		return passOn
	case n.Dir >= 0 && !n.Exists:
		return result(unix.ENOENT)
	// rm tries unlink on a directory first. That would fail anyway, and is not worth a report.
	case n.Type() == unix.S_IFDIR && flags == 0:
		if n.slash == "" && unix.Faccessat2(n.Dir, ".", unix.W_OK, unix.AT_EACCESS) != nil {
			return result(unix.EACCES)
		}
		return result(unix.EISDIR)
	}
	if refused := n.CheckRemove(n.Type(), n.parent); refused != nil {
		return c.refuse(refused)
	}
	return c.apply(Change{Kind: Remove, Entry: &n.Entry}, func() reply {
		err := unix.Unlinkat(n.Dir, n.Base+n.slash, flags)
		if err == nil {
			c.broker.forgetLinks(n)
		}
		return result(err)
	})
}

// forgetLinks is called when an entry is gone. If it was the file's last, the inode number may be reused.
func (b *Broker) forgetLinks(n *name) {
	if n.Stat.Nlink <= 2 {
		delete(b.ownLinks, fileat.InodeOf(&n.Stat))
	}
	if n.Stat.Nlink == 1 {
		delete(b.passedForReading, fileat.InodeOf(&n.Stat))
		delete(b.linkedAs, fileat.InodeOf(&n.Stat))
	}
}
