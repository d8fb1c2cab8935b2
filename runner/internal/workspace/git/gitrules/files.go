package gitrules

import (
	"cmp"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// MaxFileSize is the most bytes that a file under git's rules may have.
const MaxFileSize = 4 << 20

// Files is a tree of files, named by clean absolute paths. No method follows a link.
type Files interface {
	// Stat returns the zero Info for a path that does not exist.
	Stat(abs string) (Info, error)
	// Read returns a regular file's content, but no more than one byte past [MaxFileSize].
	Read(abs string) ([]byte, error)
	List(abs string) ([]Entry, error)
}

// Info describes a file.
type Info struct {
	// Mode is st_mode.
	Mode     uint32
	Modified time.Time
	// Own says that this run created the file. It matters only for lock files.
	Own bool
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	// Type is the S_IFMT bits of the mode.
	Type uint32
}

// EntriesOf converts a directory's entries. It tells apart only directories, links and other files.
func EntriesOf(found []fs.DirEntry) []Entry {
	entries := make([]Entry, len(found))
	for i, e := range found {
		if entries[i] = (Entry{e.Name(), unix.S_IFREG}); e.IsDir() {
			entries[i].Type = unix.S_IFDIR
		} else if e.Type() == fs.ModeSymlink {
			entries[i].Type = unix.S_IFLNK
		}
	}
	return entries
}

func isDir(mode uint32) bool     { return mode&unix.S_IFMT == unix.S_IFDIR }
func isLink(mode uint32) bool    { return mode&unix.S_IFMT == unix.S_IFLNK }
func isRegular(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFREG }
func listable(mode uint32) bool  { return mode&0o500 == 0o500 }

// view is the tree before or after a change. It reads each file once, so what is judged is what is sealed.
type view struct {
	*reader
	// change is nil in the view before.
	change *Change
}

type reader struct {
	files    Files
	infos    map[string]Info
	contents map[string][]byte
	// err is the first failure, which makes the judge refuse the change.
	err error
}

// origin returns the path at which an entry was before the change, or "" if the change creates or removes it.
func (v view) origin(abs string) string {
	switch c := v.change; {
	case c == nil:
	case policy.Within(abs, c.Path) && (c.Kind == Move || c.Kind == Exchange):
		return c.From + abs[len(c.Path):]
	case c.Kind == Exchange && policy.Within(abs, c.From):
		return c.Path + abs[len(c.From):]
	case c.Kind == Move && policy.Within(abs, c.From), policy.Within(abs, c.Path) && (c.Kind == Create || c.Kind == Link || c.Kind == Remove):
		return ""
	}
	return abs
}

func (v view) stat(abs string) Info {
	origin := v.origin(abs)
	if origin == "" && abs == v.change.Path && v.change.Kind != Remove {
		return Info{Mode: v.change.Mode, Own: true}
	}
	info, known := v.infos[origin]
	if !known && origin != "" {
		var err error
		info, err = v.files.Stat(origin)
		v.infos[origin], v.err = info, cmp.Or(v.err, err)
	}
	return info
}

func (v view) mode(abs string) uint32 { return v.stat(abs).Mode }
func (v view) has(abs string) bool    { return v.mode(abs) != 0 }

// read returns nil for anything but a regular file.
func (v view) read(abs string) []byte {
	if c := v.change; c != nil && abs == c.Path && (c.Kind == Rewrite || c.Kind == Create) {
		return c.Content
	}
	origin := v.origin(abs)
	content, known := v.contents[origin]
	if !known && origin != "" && isRegular(v.mode(abs)) {
		var err error
		content, err = v.files.Read(origin)
		v.contents[origin], v.err = content, cmp.Or(v.err, err)
	}
	return content
}

// list returns the entries of a directory, apart from the one that the change names.
func (v view) list(abs string) []Entry {
	origin := v.origin(abs)
	if origin == "" {
		return nil
	}
	entries, err := v.files.List(origin)
	v.err = cmp.Or(v.err, err)
	return slices.DeleteFunc(entries, func(e Entry) bool {
		return v.change != nil && (join(abs, e.Name) == v.change.Path || join(abs, e.Name) == v.change.From && v.change.Kind != Link)
	})
}

func join(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}
