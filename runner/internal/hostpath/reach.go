package hostpath

import (
	"path"
	"strings"
)

// Reach is [Resolver.Resolve] for a system call, which with onLink does not follow
// a link in the last name.
func (r *Resolver) Reach(abs string, onLink bool) Resolved {
	dir, name := path.Split(abs)
	if !onLink || strings.Trim(name, ".") == "" && len(name) <= 2 {
		return r.Resolve(abs)
	}
	at := r.Resolve(dir)
	if at.Path = path.Join(at.Path, name); at.Err == nil {
		e := r.look(at.Path)
		at.Type, at.Err = e.kind, e.err
	}
	return at
}
