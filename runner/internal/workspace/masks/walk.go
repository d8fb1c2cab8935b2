package masks

import (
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
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
)

// entry is a directory entry, with its position in the policy's path tree.
type entry struct {
	rules.Position
	// kind is a DT_* constant.
	kind uint8
	// guardRoot is the guard that matches this path itself and not an ancestor, if there is
	// one.
	guardRoot *policy.Guard
	// unlistable marks a directory that cannot be listed or watched.
	unlistable bool
}

func (e entry) child(name string, kind uint8) entry {
	c := entry{Position: e.Child(name), kind: kind}
	if guard := c.Guard(); guard != e.Guard() {
		c.guardRoot = guard
	}
	return c
}

// walker finds the paths that need a mount. It lists a directory only if a glob can match in
// it, and never enters a denied directory.
type walker struct {
	// beforeRead is called for a directory before it is read, so that a watch on it misses no
	// change.
	beforeRead func(entry) error
	// findSockets makes the walk list every directory in the grants of host files, apart from excepted
	// trees, and report the sockets there.
	findSockets bool

	mu    sync.Mutex
	found []entry
	err   error
	// idle holds a reader for each further goroutine that may be started.
	idle    chan *hostpath.DirReader
	running sync.WaitGroup
}

// walk returns the entries that need a mount at and beneath starts. A directory comes before
// its contents.
func (w *walker) walk(starts ...entry) ([]entry, error) {
	w.found, w.err = nil, nil
	w.idle = make(chan *hostpath.DirReader, min(runtime.GOMAXPROCS(0), 8))
	for range cap(w.idle) - 1 {
		w.idle <- new(hostpath.DirReader)
	}
	reader := new(hostpath.DirReader)
	w.visitAll(starts, reader)
	w.idle <- reader
	w.running.Wait()
	slices.SortFunc(w.found, func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
	return w.found, w.err
}

func (w *walker) needsMount(e entry) bool {
	return e.guardRoot != nil || e.Pinned() || e.kind == unix.DT_LNK && (e.Guard() != nil || e.LeadsToGuard()) ||
		w.findSockets && e.kind == unix.DT_SOCK
}

func (w *walker) visit(e entry, reader *hostpath.DirReader) {
	if e.kind == unix.DT_UNKNOWN {
		var stat unix.Stat_t
		if err := unix.Lstat(e.Path, &stat); err != nil {
			w.fail(e, err)
			return
		}
		e.kind = uint8(stat.Mode & unix.S_IFMT >> 12)
	}
	if w.needsMount(e) {
		w.report(e)
	}
	if e.kind != unix.DT_DIR || e.Denied() {
		return
	}
	children, err := w.children(e, reader)
	if err != nil {
		w.fail(e, err)
	}
	w.visitAll(children, reader)
}

// visitAll gives half of the remaining entries to another goroutine whenever a core is idle.
func (w *walker) visitAll(entries []entry, reader *hostpath.DirReader) {
	for ; len(entries) > 0; entries = entries[1:] {
		if half := len(entries) / 2; half > 0 && entries[0].kind == unix.DT_DIR && w.visitInParallel(entries[half:]) {
			entries = entries[:half]
		}
		w.visit(entries[0], reader)
	}
}

func (w *walker) visitInParallel(entries []entry) bool {
	select {
	case reader := <-w.idle:
		w.running.Go(func() {
			w.visitAll(entries, reader)
			w.idle <- reader
		})
		return true
	default:
		return false
	}
}

// children returns the entries of a directory that must be visited.
func (w *walker) children(e entry, reader *hostpath.DirReader) (children []entry, err error) {
	names, anywhere := e.Beneath()
	// A protected directory may contain links at any depth. An exact guard is on a file of sbxc's own.
	anywhere = anywhere || e.Guard() != nil && !e.Guard().Exact && grantedByPolicy(e.Region())
	anywhere = anywhere || w.findSockets && grantedByPolicy(e.Region()) && !e.Excepted()
	if len(names) == 0 && !anywhere {
		return nil, nil
	}
	if err = w.beforeRead(e); err != nil && (anywhere || !errors.Is(err, fs.ErrPermission)) {
		return nil, err
	}
	if !anywhere {
		if err := unix.Faccessat2(unix.AT_FDCWD, e.Path, unix.X_OK, unix.AT_EACCESS); err != nil {
			return nil, err
		}
		for _, name := range names {
			children = append(children, e.child(name, unix.DT_UNKNOWN))
		}
		return children, nil
	}
	// The paths of the entries could not be masked, since the kernel takes none so long.
	if len(e.Path) >= unix.PathMax-unix.NAME_MAX-2 {
		return nil, fs.ErrPermission
	}
	unaffected := e.Unaffected()
	err = reader.List(e.Path, func(name string, kind uint8) {
		if kind == unix.DT_REG && unaffected(name) {
			return
		}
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
	case errors.Is(err, fs.ErrPermission) && e.kind == unix.DT_DIR:
		// A directory that nobody can enter needs no mask, unless the workload could open it with chmod.
		var stat unix.Stat_t
		if unix.Access(e.Path, unix.X_OK) == nil || unix.Lstat(e.Path, &stat) == nil && int(stat.Uid) == unix.Geteuid() && e.Region().Rights.Has(policy.MayWrite) {
			e.unlistable = true
			w.report(e)
		}
	// The workload can have closed the entry's parent only in a writable region, and could open it again.
	case errors.Is(err, fs.ErrPermission) && (!e.Region().Rights.Has(policy.MayWrite) || e.Guard() != nil && !e.Denied()):
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.err == nil {
			w.err = fmt.Errorf("looking for protected and denied paths in %s: %w", e.Path, err)
		}
	}
}

// vanished reports whether an error means that a path was removed or replaced. Whatever
// replaced it raises an inotify event of its own.
func vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ESTALE)
}
