package hostpath

import (
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"
)

// AssumeDir makes the resolver answer as if a missing directory and its parents had been
// created. The path must contain no link. The error says why they cannot be created.
func (r *Resolver) AssumeDir(abs string) error {
	switch e := r.look(abs); {
	case e.err == nil && e.kind == unix.S_IFDIR:
		return nil
	case e.err == nil:
		return unix.ENOTDIR
	case !errors.Is(e.err, fs.ErrNotExist):
		return e.err
	}
	if err := r.AssumeDir(path.Dir(abs)); err != nil {
		return err
	}
	r.seen[abs] = entry{kind: unix.S_IFDIR}
	return nil
}
