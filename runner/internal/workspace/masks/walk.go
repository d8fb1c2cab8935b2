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

// entry is a directory entry, with its position in the policy's path tree.
type entry struct {
	path   string
	cursor policy.Cursor
	// kind is a DT_* constant.
	kind uint8
	// guardRoot is the guard that matches this path itself and not an ancestor, if there is
	// one.
	guardRoot *policy.Guard
	// unlistable marks a directory that can be searched, but not listed or watched.
	unlistable bool
}

func (e entry) child(name string, kind uint8) entry {
	c := entry{path: strings.TrimSuffix(e.path, "/") + "/" + name, cursor: e.cursor.Child(name), kind: kind}
	if guard := c.cursor.Guard(); guard != e.cursor.Guard() {
		c.guardRoot = guard
	}
	return c
}

func (e entry) denied() bool {
	return e.cursor.Guard() != nil && e.cursor.Guard().Kind == policy.PathDeny
}

// walker finds the paths that need a mount. It lists a directory only if a glob can match in
// it, and never enters a denied directory.
type walker struct {
	// beforeRead is called for a directory before it is read, so that a watch on it misses no
	// change.
	beforeRead func(entry) error
	// findSockets makes the walk list every directory in the grants of host files, and report
	// the sockets there.
	findSockets bool

	mu      sync.Mutex
	found   []entry
	err     error
	workers chan struct{}
	running sync.WaitGroup
}

// walk returns the entries that need a mount at and beneath starts. A directory comes before
// its contents.
func (w *walker) walk(starts ...entry) ([]entry, error) {
	w.found, w.err = nil, nil
	w.workers = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8)-1)
	reader := new(dirReader)
	for _, start := range starts {
		w.visit(start, reader)
	}
	w.running.Wait()
	slices.SortFunc(w.found, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return w.found, w.err
}

func (w *walker) needsMount(e entry) bool {
	return e.guardRoot != nil || e.cursor.Pinned() || w.findSockets && e.kind == unix.DT_SOCK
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
	if w.needsMount(e) {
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
		// Another goroutine pays off only for a directory, and only if this one has more to
		// do.
		if child.kind != unix.DT_DIR || i == len(children)-1 || !w.visitInParallel(child) {
			w.visit(child, reader)
		}
	}
}

func (w *walker) visitInParallel(e entry) bool {
	select {
	case w.workers <- struct{}{}:
		w.running.Go(func() {
			w.visit(e, new(dirReader))
			<-w.workers
		})
		return true
	default:
		return false
	}
}

// children returns the entries of a directory that must be visited.
func (w *walker) children(e entry, reader *dirReader) (children []entry, err error) {
	names, anywhere := e.cursor.Beneath()
	anywhere = anywhere || w.findSockets && grantedByPolicy(e.cursor.Region())
	if len(names) == 0 && !anywhere {
		return nil, nil
	}
	if err = w.beforeRead(e); err != nil && (anywhere || !errors.Is(err, fs.ErrPermission)) {
		return nil, err
	}
	if !anywhere {
		for _, name := range names {
			children = append(children, e.child(name, unix.DT_UNKNOWN))
		}
		return children, nil
	}
	err = reader.list(e.path, func(name string, kind uint8) {
		if child := e.child(name, kind); kind == unix.DT_DIR || kind == unix.DT_UNKNOWN || w.needsMount(child) {
			children = append(children, child)
		}
	})
	return children, err
}

// grantedByPolicy reports whether a region shows host files because of one of the policy's own
// grants, and not only because of the system base.
func grantedByPolicy(r *policy.Region) bool {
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
		// The workload cannot enter a directory that init cannot enter, so that needs no mask.
		if e.kind == unix.DT_DIR && unix.Access(e.path, unix.X_OK) == nil {
			e.unlistable = true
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

// vanished reports whether an error means that a path was removed or replaced. Whatever
// replaced it raises an inotify event of its own.
func vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ESTALE)
}

// dirReader lists directories with getdents(2), which also returns each entry's type.
// os.ReadDir would allocate for every entry, and follow symbolic links in the path.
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
			// procfs returns EINVAL for a directory of a process that has exited.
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
	var statfs unix.Statfs_t
	return unix.Fstatfs(fd, &statfs) == nil && statfs.Type == unix.PROC_SUPER_MAGIC
}
