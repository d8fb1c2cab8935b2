package broker

import (
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

func open(c *call, ref reference, flags int, mode uint32) reply {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	// The kernel refuses the second kind before it looks at the path.
	if flags&unix.O_PATH != 0 || flags&(unix.O_CREAT|unix.O_DIRECTORY) == unix.O_CREAT|unix.O_DIRECTORY {
		return passOn
	}
	if flags&unix.O_NOFOLLOW != 0 || flags&exclusive == exclusive {
		ref.flags = unix.AT_SYMLINK_NOFOLLOW
	}
	n := lookupFile(c, ref)
	switch {
	case n == nil && c.twinLink != "" && len(c.broker.Observers) > 0:
		return reopen(c, flags)
	case n == nil || !c.broker.brokers(n.Region()):
		return passOn
	case n.Dir < 0:
		return c.refuse(n.CheckCreate(unix.S_IFREG))
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return openUnnamed(c, n, flags, mode)
	case !n.Exists && flags&unix.O_CREAT != 0:
		r := create(c, n, flags, mode)
		// Someone else has created the file just now, so the call means that one.
		if r.errno == unix.EEXIST && flags&unix.O_EXCL == 0 && !c.retried {
			c.retried = true
			return open(c, ref, flags, mode)
		}
		return r
	case !n.Exists:
		return result(unix.ENOENT)
	case flags&exclusive == exclusive && n.Type() != unix.S_IFDIR:
		return result(unix.EEXIST)
	// The mount lets a device or a FIFO be opened, so an open that blocks never reaches the broker.
	case n.Type() != unix.S_IFREG, flags&unix.O_DIRECTORY != 0, flags&writeFlags == unix.O_CREAT:
		return passOn
	}
	if refused := n.CheckModify(unix.S_IFREG); refused != nil {
		return c.refuse(refused)
	}
	return c.applyOpen(&Change{Kind: Write, Entry: &n.Entry}, flags, func(flags int) reply { return openExisting(c, n, flags) })
}

func openExisting(c *call, n *name, flags int) reply {
	file, err := openForChange(c, n, func(file int) error { return unix.Faccessat2(cwd, ownPath(file), unix.W_OK, unix.AT_EACCESS) })
	if err != nil {
		return result(err)
	}
	return openAgain(file, flags)
}

// reopen opens a file of the twin through /proc/self/fd. The kernel would allow that too, but the file may have had
// no writer for a while, and then the observers have stopped following it.
func reopen(c *call, flags int) reply {
	file, err := c.keep(unix.Open(c.twinLink, unix.O_PATH|unix.O_CLOEXEC, 0))
	if err != nil {
		return passOn
	}
	entry := c.broker.twinEntry(file)
	if entry == nil || entry.Type() != unix.S_IFREG {
		return passOn
	}
	// The descriptor may have outlived the name by which it was opened.
	id := fileat.InodeOf(&entry.Stat)
	for _, abs := range []string{entry.Path, c.broker.linkedAs[id]} {
		var n *name
		if abs != "" && OverridingModes(func() (err error) { n, err = openName(c, abs); return err }) == nil && n.Exists && fileat.InodeOf(&n.Stat) == id {
			entry = &n.Entry
			break
		}
	}
	return c.apply(Change{Kind: Reopen, Entry: entry, Opened: file}, func() reply {
		r := openAgain(file, flags)
		// gVisor's file server creates a file for reading and then reopens it, whatever mode it has asked for.
		if r.errno == unix.EACCES && c.broker.ServerRoot != "" && !c.broker.ServesInodes {
			_ = OverridingModes(func() error { r = openAgain(file, flags); return nil })
		}
		return r
	})
}

// openAgain opens the file that one of the broker's descriptors refers to.
func openAgain(file, flags int) reply {
	// With O_NONBLOCK a lease on the file fails the call, and does not hold the broker up.
	fd, err := unix.Open(ownPath(file), flags&^(unix.O_NOFOLLOW|unix.O_CREAT|unix.O_EXCL)|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
	}
	return opened(fd, err, flags)
}

func opened(fd int, err error, flags int) reply {
	if err != nil {
		return result(err)
	}
	return reply{kind: replyFile, fd: fd, closeOnExec: flags&unix.O_CLOEXEC != 0}
}

// notePassed is told the reply to an open that made a change, and returns it.
func (b *Broker) notePassed(r reply, flags int) reply {
	var stat unix.Stat_t
	if access := flags & unix.O_ACCMODE; r.kind == replyFile && access != unix.O_WRONLY && access != unix.O_RDWR && unix.Fstat(r.fd, &stat) == nil {
		b.passedForReading[fileat.InodeOf(&stat)] = true
	}
	return r
}

func create(c *call, n *name, flags int, mode uint32) reply {
	if refused := n.CheckCreate(unix.S_IFREG); refused != nil {
		return c.refuse(refused)
	}
	if err := c.adoptUmask(); err != nil {
		return result(err)
	}
	return c.applyOpen(&Change{Kind: Create, Entry: &n.Entry, NewType: unix.S_IFREG, Mode: mode & 0o7777}, flags, func(flags int) reply {
		fd, err := unix.Openat(n.Dir, n.Base, flags|unix.O_EXCL|unix.O_CLOEXEC, mode)
		return opened(fd, err, flags)
	})
}

// openUnnamed handles O_TMPFILE. The file is judged again if it is given a name.
func openUnnamed(c *call, n *name, flags int, mode uint32) reply {
	if !n.Exists || n.Type() != unix.S_IFDIR {
		return passOn
	}
	if refused := n.CheckModify(unix.S_IFDIR); refused != nil {
		return c.refuse(refused)
	}
	if err := c.adoptUmask(); err != nil {
		return result(err)
	}
	return c.apply(Change{Kind: CreateUnnamed, Entry: &n.Entry}, func() reply {
		fd, err := unix.Openat(n.Dir, n.Base, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		return opened(fd, err, flags)
	})
}

// openForChange opens an existing file with O_PATH. If it has hard links that this run did not make, the
// name first gets a copy of its own, provided that permitted finds that the change would succeed.
func openForChange(c *call, n *name, permitted func(file int) error) (file int, err error) {
	if file = n.file; file < 0 {
		if file, err = c.keep(hostpath.Open(n.Dir, n.Base, unix.O_PATH|unix.O_NOFOLLOW)); err != nil {
			return -1, err
		}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(file, &stat); err != nil {
		return -1, err
	} else if stat.Mode&unix.S_IFMT != n.Type() {
		return -1, unix.ESTALE
	}
	if stat.Nlink < 2 || n.Type() == unix.S_IFDIR || c.broker.ownLinks[fileat.InodeOf(&stat)] {
		return file, nil
	}
	if err := permitted(file); err != nil {
		return -1, err
	} else if c.broker.ServesInodes {
		// The copy might take the place of the wrong name.
		return -1, unix.EMLINK
	}
	if err := OverridingModes(func() error { return replaceWithCopy(n, file, &stat) }); err != nil {
		return -1, err
	}
	if file, err = c.keep(hostpath.Open(n.Dir, n.Base, unix.O_PATH|unix.O_NOFOLLOW)); err != nil {
		return -1, err
	}
	// The host may have put another file in the copy's place already.
	if unix.Fstat(file, &stat) != nil || stat.Nlink > 1 || stat.Mode&unix.S_IFMT != n.Type() {
		return -1, unix.ESTALE
	}
	return file, nil
}

// access answers whether a file may be written. The read-only mount would say no to all.
func access(c *call, ref reference, mode uint32) reply {
	n := lookupFile(c, ref)
	switch {
	case n == nil || n.Dir < 0 || !c.broker.brokers(n.Region()):
		return passOn
	case !n.Exists:
		return result(unix.ENOENT)
	case n.CheckModify(n.Type()) != nil:
		return result(unix.EACCES)
	}
	for _, observer := range c.broker.Observers {
		if gate, ok := observer.(Gate); ok && n.Type() == unix.S_IFREG {
			if err := gate.MayWrite(&n.Entry); err != nil {
				r := c.fail(err)
				// A question is not worth a report.
				c.refused = nil
				return r
			}
		}
	}
	return result(unix.Faccessat2(n.Dir, n.Base, mode, unix.AT_EACCESS|unix.AT_SYMLINK_NOFOLLOW))
}
