package undo

import "golang.org/x/sys/unix"

// maxOpenDirs is the number of open directories at which [disk.trim] closes them.
const maxOpenDirs = 256

// disk finds the nodes of a tree in the file system.
type disk struct {
	tree *tree
	dirs map[*node]int
}

// openDir returns a descriptor that stays open until trim or close is called.
func (d *disk) openDir(n *node) (fd int, err error) {
	if fd, open := d.dirs[n]; open {
		return fd, nil
	}
	e := entry{unix.AT_FDCWD, "/"}
	if n != d.tree.root() {
		if e, err = d.entry(n.now); err != nil {
			return -1, err
		}
	}
	if fd, err = unix.Openat(e.dir, e.name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		d.dirs[n] = fd
	}
	return fd, err
}

func (d *disk) entry(p place) (entry, error) {
	if !p.exists() {
		return entry{}, unix.ENOENT
	}
	dir, err := d.openDir(p.dir)
	return entry{dir, p.name}, err
}

// look returns the file at a place. A directory that undo has opened is shown with the mode that it had.
func (d *disk) look(p place) (entry, *unix.Stat_t, error) {
	e, err := d.entry(p)
	if err != nil {
		return e, nil, err
	}
	stat, err := e.stat()
	if n := p.dir.entries[p.name]; err == nil && n != nil && n.closedMode != 0 && stat.Mode == n.closedMode|0o700 {
		stat.Mode = n.closedMode
	}
	return e, stat, err
}

func (d *disk) has(p place) bool {
	_, _, err := d.look(p)
	return err == nil
}

// forget must be called when a directory has been removed.
func (d *disk) forget(n *node) {
	if fd, open := d.dirs[n]; open {
		unix.Close(fd)
		delete(d.dirs, n)
	}
}

// trim must be called now and then, when no descriptor is in use.
func (d *disk) trim() {
	if len(d.dirs) >= maxOpenDirs {
		d.close()
	}
}

func (d *disk) close() {
	for n := range d.dirs {
		d.forget(n)
	}
}
