// Package hostpath follows symbolic links one name at a time, and lists the links on
// a path, so that a caller can judge each link and not only the final target.
package hostpath

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxLinks is the kernel's own bound on the links in one path.
const MaxLinks = 40

// Link is a symbolic link and its final target. Neither contains another link.
type Link struct{ Path, Target string }

// Resolved is where a path leads.
type Resolved struct {
	// Path contains no link. Past a missing name it continues as written.
	Path  string
	Links []Link
	// Type is the S_IFMT bits of the file.
	Type uint32
	// Err says why the file cannot be reached, if it cannot.
	Err error
}

// IsDir reports whether the path leads to a directory.
func (r Resolved) IsDir() bool { return r.Err == nil && r.Type == unix.S_IFDIR }

// Missing reports whether nothing is there.
func (r Resolved) Missing() bool {
	return errors.Is(r.Err, fs.ErrNotExist) || errors.Is(r.Err, unix.ENOTDIR)
}

// Resolver caches its results, so each name costs one lstat.
type Resolver struct {
	// Redirect, if set, returns the host's file that takes the place of a path.
	Redirect func(abs string) string

	seen map[string]entry
}

// Source returns the host's file behind a path.
func (r *Resolver) Source(abs string) string {
	if r.Redirect == nil {
		return abs
	}
	return r.Redirect(abs)
}

type entry struct {
	kind   uint32
	target string
	err    error
}

// Forget empties the cache.
func (r *Resolver) Forget() { r.seen = nil }

// Resolve follows an absolute path.
func (r *Resolver) Resolve(abs string) Resolved {
	at := Resolved{Path: "/", Type: unix.S_IFDIR}
	budget := MaxLinks
	r.follow(&at, abs, &budget)
	return at
}

func (r *Resolver) follow(at *Resolved, rest string, budget *int) {
	if strings.HasPrefix(rest, "/") {
		at.Path = "/"
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." {
			continue
		}
		parent := at.Path
		if at.Path = path.Join(parent, name); at.Err != nil {
			continue
		}
		e := r.look(at.Path)
		// What a link in /proc leads to depends on who asks.
		if at.Type, at.Err = e.kind, e.err; e.kind != unix.S_IFLNK || strings.HasPrefix(at.Path, "/proc/") {
			continue
		}
		if *budget--; *budget < 0 {
			at.Err = unix.ELOOP
			continue
		}
		link := at.Path
		at.Path, at.Type = parent, unix.S_IFDIR
		r.follow(at, e.target, budget)
		at.Links = append(at.Links, Link{link, at.Path})
	}
}

func (r *Resolver) look(abs string) entry {
	e, ok := r.seen[abs]
	if ok {
		return e
	}
	var stat unix.Stat_t
	if e.err = unix.Lstat(r.Source(abs), &stat); e.err == nil {
		if e.kind = stat.Mode & unix.S_IFMT; e.kind == unix.S_IFLNK {
			e.target, e.err = os.Readlink(r.Source(abs))
		}
	}
	if r.seen == nil {
		r.seen = make(map[string]entry, 128)
	}
	r.seen[abs] = e
	return e
}

// Open opens a path that was resolved, and fails if a link has since taken the
// place of any name in it. With O_PATH|O_NOFOLLOW the last name may be a link.
func Open(dir int, name string, flags uint64) (int, error) {
	for {
		fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err == nil {
			return fd, nil
		} else if !errors.Is(err, unix.EINTR) {
			return -1, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
}

// OfDescriptor returns the path through which this process reaches an open file.
func OfDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Visited lists every path that the resolver has looked at. A change to any of them could change
// where the resolved paths lead.
func (r *Resolver) Visited() []string { return slices.Collect(maps.Keys(r.seen)) }
