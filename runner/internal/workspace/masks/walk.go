package masks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// entry is a name that exists.
type entry struct {
	path   string
	cursor policy.Cursor
	// kind is a DT_* constant.
	kind uint8
	// begins is the guard that starts at this name, if any.
	begins *policy.Guard
	// opaque marks a directory that can be entered but not listed or watched.
	opaque bool
}

func (e entry) child(name string, kind uint8) entry {
	c := entry{path: strings.TrimSuffix(e.path, "/") + "/" + name, cursor: e.cursor.Child(name), kind: kind}
	if guard := c.cursor.Guard(); guard != e.cursor.Guard() {
		c.begins = guard
	}
	return c
}

func (e entry) denied() bool {
	return e.cursor.Guard() != nil && e.cursor.Guard().Kind == policy.PathDeny
}

// walker finds the names that need a mount. It lists a directory only where a glob
// can match, and never enters a denied one.
type walker struct {
	// enter is called on a directory before it is read, so that no change is missed.
	enter func(entry) error
	// sockets makes the walk list every directory of a host grant, to find sockets.
	sockets bool

	mu      sync.Mutex
	found   []entry
	err     error
	helpers chan struct{}
	busy    sync.WaitGroup
}

// walk returns what it finds at and beneath the entries, each directory before its names.
func (w *walker) walk(starts ...entry) ([]entry, error) {
	w.found, w.err = nil, nil
	w.helpers = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8)-1)
	reader := new(dirReader)
	for _, start := range starts {
		w.visit(start, reader)
	}
	w.busy.Wait()
	slices.SortFunc(w.found, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return w.found, w.err
}

func (w *walker) notable(e entry) bool {
	return e.begins != nil || e.cursor.Pinned() || w.sockets && e.kind == unix.DT_SOCK
}

func (w *walker) visit(e entry, reader *dirReader) {
	if e.kind == unix.DT_UNKNOWN {
		var stat unix.Stat_t
		if err := unix.Lstat(e.path, &stat); err != nil {
			w.fail(e, err)
			return
		}
		e.kind = uint8(stat.Mode & unix.S_IFMT >> 12)
	}
	if w.notable(e) {
		w.report(e)
	}
	if e.kind != unix.DT_DIR || e.denied() {
		return
	}
	children, err := w.children(e, reader)
	if err != nil {
		w.fail(e, err)
	}
	for i, child := range children {
		// Only a listed directory with work left over is worth another thread.
		if child.kind != unix.DT_DIR || i == len(children)-1 || !w.handOver(child) {
			w.visit(child, reader)
		}
	}
}

func (w *walker) handOver(e entry) bool {
	select {
	case w.helpers <- struct{}{}:
		w.busy.Go(func() {
			w.visit(e, new(dirReader))
			<-w.helpers
		})
		return true
	default:
		return false
	}
}

// children returns the names in a directory that are worth a visit.
func (w *walker) children(e entry, reader *dirReader) (children []entry, err error) {
	names, anywhere := e.cursor.Beneath()
	anywhere = anywhere || w.sockets && granted(e.cursor.Region())
	if len(names) == 0 && !anywhere {
		return nil, nil
	}
	if err = w.enter(e); err != nil && (anywhere || !errors.Is(err, fs.ErrPermission)) {
		return nil, err
	}
	if !anywhere {
		for _, name := range names {
			children = append(children, e.child(name, unix.DT_UNKNOWN))
		}
		return children, nil
	}
	err = reader.list(e.path, func(name string, kind uint8) {
		if child := e.child(name, kind); kind == unix.DT_DIR || kind == unix.DT_UNKNOWN || w.notable(child) {
			children = append(children, child)
		}
	})
	return children, err
}

// granted reports whether a region shows the host's files by the policy's own word.
func granted(r *policy.Region) bool {
	return r.Backing == policy.BackedByHost && slices.ContainsFunc(r.Grants, func(g *policy.Grant) bool { return !g.System })
}

func (w *walker) report(e entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.found = append(w.found, e)
}

func (w *walker) fail(e entry, err error) {
	switch {
	case vanished(err):
	case errors.Is(err, fs.ErrPermission):
		// What init cannot enter, the workload cannot either.
		if e.kind == unix.DT_DIR && unix.Access(e.path, unix.X_OK) == nil {
			e.opaque = true
			w.report(e)
		}
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.err == nil {
			w.err = fmt.Errorf("looking for protected and denied paths in %s: %w", e.path, err)
		}
	}
}

// vanished reports whether a path is no longer what it was. Whatever took its place
// raises an event of its own.
func vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ESTALE)
}

// dirReader lists directories with the types that the kernel gives along, where
// os.ReadDir would allocate an entry for every name and follow links in the path.
type dirReader struct{ buffer []byte }

func (r *dirReader) list(abs string, each func(name string, kind uint8)) error {
	fd, err := hostpath.Open(unix.AT_FDCWD, abs, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if r.buffer == nil {
		r.buffer = make([]byte, 32<<10)
	}
	for {
		n, err := unix.Getdents(fd, r.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if errors.Is(err, unix.EINVAL) && inProc(fd) {
			// So says a directory of a process that has ended.
			return unix.ENOENT
		} else if n <= 0 {
			return err
		}
		// struct linux_dirent64: inode, offset, length at 16, type at 18, name at 19.
		for records := r.buffer[:n]; len(records) > 0; {
			length := binary.NativeEndian.Uint16(records[16:])
			if name := unix.ByteSliceToString(records[19:length]); name != "." && name != ".." {
				each(name, records[18])
			}
			records = records[length:]
		}
	}
}

func inProc(fd int) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(fd, &system) == nil && system.Type == unix.PROC_SUPER_MAGIC
}
