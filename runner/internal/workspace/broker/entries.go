package broker

import (
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// This file has the calls that add and remove directory entries.

// checkNew decides on an entry that a call would create. If ok is false, the reply is final.
func checkNew(c *call, n *name, fileType uint32) (r reply, ok bool) {
	if n == nil || n.exists || !c.broker.brokers(n.parent) {
		return passOn, false
	}
	if refused := n.CheckCreate(fileType); refused != nil {
		return c.refuse(refused), false
	}
	if fileType == unix.S_IFLNK {
		return reply{}, true
	}
	err := c.adoptUmask()
	return result(err), err == nil
}

func mkdir(c *call, ref reference, mode uint32) reply {
	n := lookupEntry(c, ref)
	if r, ok := checkNew(c, n, unix.S_IFDIR); !ok {
		return r
	}
	return result(unix.Mkdirat(n.dir, n.base, mode))
}

func mknod(c *call, ref reference, mode uint32) reply {
	// The broker makes no device, not even the whiteout that needs no capability.
	if kind := mode & unix.S_IFMT; kind != 0 && kind != unix.S_IFREG && kind != unix.S_IFIFO && kind != unix.S_IFSOCK {
		return passOn
	}
	n := lookupEntry(c, ref)
	if r, ok := checkNew(c, n, unix.S_IFREG); !ok {
		return r
	}
	return result(unix.Mknodat(n.dir, n.base+n.slash, mode, 0))
}

func symlink(c *call, targetAddress uint64, ref reference) reply {
	target, ok := c.text(targetAddress)
	if !ok {
		return passOn
	}
	n := lookupEntry(c, ref)
	if r, ok := checkNew(c, n, unix.S_IFLNK); !ok {
		return r
	}
	return result(unix.Symlinkat(target, n.dir, n.base+n.slash))
}

func link(c *call, fromRef, toRef reference, flags int) reply {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return passOn
	}
	to := lookupEntry(c, toRef)
	if to == nil || !c.broker.brokers(to.parent) {
		return passOn
	}
	if fromRef.flags = flags & unix.AT_EMPTY_PATH; flags&unix.AT_SYMLINK_FOLLOW == 0 {
		fromRef.flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	from := lookupFile(c, fromRef)
	if from == nil {
		if file, name := openInTwin(c, fromRef); name != nil {
			from = name
		} else if file < 0 {
			return passOn
		} else if to.exists {
			return result(unix.EEXIST)
		} else if r, ok := checkNew(c, to, unix.S_IFREG); !ok {
			return r
		} else {
			return result(unix.Linkat(cwd, ownPath(file), to.dir, to.base+to.slash, unix.AT_SYMLINK_FOLLOW))
		}
	}
	if from.dir >= 0 && !from.exists {
		return passOn
	} else if to.exists && from.dir >= 0 {
		return result(unix.EEXIST)
	} else if !c.broker.brokers(from.Region()) {
		return result(unix.EXDEV)
	}
	if refused := from.CheckModify(from.fileType()); refused != nil {
		return c.refuse(refused)
	}
	if r, ok := checkNew(c, to, from.fileType()); !ok {
		return r
	}
	var stat unix.Stat_t
	err := unix.Linkat(from.dir, from.base, to.dir, to.base+to.slash, 0)
	// A file that had other names keeps counting as shared, so a change under either name copies it.
	if err == nil && unix.Fstatat(to.dir, to.base, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Nlink == 2 {
		c.broker.ownLinks[inodeOf(&stat)] = true
	}
	return result(err)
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
	abs, err := readlink(ownPath(file))
	if err != nil {
		return -1, nil
	}
	if n, err = openName(c, abs); err == nil && n.exists && n.stat.Ino == stat.Ino {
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
	case n.dir >= 0 && !n.exists:
		return result(unix.ENOENT)
	// rm tries unlink on a directory first. That would fail anyway, and is not worth a report.
	case n.fileType() == unix.S_IFDIR && flags == 0:
		if n.slash == "" && unix.Faccessat2(n.dir, ".", unix.W_OK, unix.AT_EACCESS) != nil {
			return result(unix.EACCES)
		}
		return result(unix.EISDIR)
	}
	if refused := n.CheckRemove(n.fileType(), n.parent); refused != nil {
		return c.refuse(refused)
	}
	err := unix.Unlinkat(n.dir, n.base+n.slash, flags)
	if err == nil {
		c.broker.forgetLinks(n)
	}
	return result(err)
}

// forgetLinks is called when an entry is gone. If it was the file's last, the inode number may be reused.
func (b *Broker) forgetLinks(n *name) {
	if n.stat.Nlink <= 2 {
		delete(b.ownLinks, inodeOf(&n.stat))
	}
}
