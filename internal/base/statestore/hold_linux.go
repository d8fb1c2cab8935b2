package statestore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Hold is like [Store.Claim], and also takes a shared lock on the directory, which lasts until the file is
// closed. Whoever removes a directory must first rename it under an exclusive lock.
func (s Store) Hold(o Owner, version1ID string) (held *os.File, left bool, err error) {
	// A directory that is pruned between these steps is claimed afresh.
	for range 8 {
		if left, err = s.Claim(o, version1ID); err == nil {
			held, err = lockShared(s.dir(o.ID()))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err == nil {
		// This time says when the state was last used. A store that cannot be written still works.
		_ = os.Chtimes(filepath.Join(held.Name(), ownerFile), time.Time{}, time.Now())
	}
	return held, left, err
}

func lockShared(name string) (*os.File, error) {
	dir, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	// On a file system without locks, pruning fails to take its own, and removes nothing.
	for errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_SH), unix.EINTR) {
	}
	locked, err := dir.Stat()
	if now, _ := os.Stat(name); err != nil || now == nil || !os.SameFile(locked, now) {
		dir.Close()
		return nil, fs.ErrNotExist
	}
	return dir, nil
}
