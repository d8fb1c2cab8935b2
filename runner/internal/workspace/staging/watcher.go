package staging

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/workspace/inotify"
)

// watcher detects a denied file that the host creates in the lower directory of an
// overlay. Such a file is visible in the sandbox, but the overlay raises no inotify event
// for it, so init cannot mask it. A denied file that existed at launch stays masked,
// even if the host replaces it.
type watcher struct {
	events  *inotify.Watcher
	dirs    map[inotify.WatchID]watchedDir
	mounted map[string]bool
	// masked holds the denied paths that existed at launch.
	masked   map[string]bool
	launched bool
	running  sync.WaitGroup
}

type watchedDir struct {
	path   string
	cursor policy.Cursor
}

func newWatcher(mounted map[string]bool) *watcher {
	return &watcher{events: inotify.New(inotify.Added), dirs: map[inotify.WatchID]watchedDir{}, mounted: mounted, masked: map[string]bool{}}
}

// add watches the directories at and beneath a path in which a guard may apply.
func (w *watcher) add(dir watchedDir) error {
	if names, anywhere := dir.cursor.Beneath(); len(names) == 0 && !anywhere {
		return nil
	}
	id, err := w.events.Add(dir.path)
	if errors.Is(err, inotify.ErrUnavailable) {
		return err
	} else if err != nil {
		// Either the directory is gone, or it cannot be listed and init masks it.
		return nil
	}
	w.dirs[id] = dir
	entries, _ := os.ReadDir(dir.path)
	for _, entry := range entries {
		if err := w.visit(dir, entry.Name(), entry.IsDir()); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) visit(parent watchedDir, name string, isDir bool) error {
	abs, cursor := filepath.Join(parent.path, name), parent.cursor.Child(name)
	switch guard := cursor.Guard(); {
	case guard.Denies():
		if w.launched && !w.masked[abs] {
			return fmt.Errorf("the host created %s, which %s denies and a staged run cannot mask; run the command again", abs, guard.Rule())
		}
		w.masked[abs] = true
	case isDir && !w.mounted[abs]:
		return w.add(watchedDir{abs, cursor})
	}
	return nil
}

// Watch calls exposed, from another goroutine, if a deny entry can no longer be
// enforced. The caller must then stop the workload.
func (a *Area) Watch(exposed func(error)) {
	w := a.watcher
	w.launched = true
	w.running.Go(func() {
		if err := w.events.Run(w.handle); err != nil {
			exposed(err)
		}
	})
}

func (w *watcher) handle(event inotify.Event) error {
	switch parent, known := w.dirs[event.Watch]; {
	case event.Kind == inotify.Overflow:
		return w.rescan()
	case event.Kind == inotify.Added && known:
		return w.visit(parent, event.Name, event.IsDir)
	}
	return nil
}

// rescan scans each watched tree from its top, after the kernel has dropped events.
func (w *watcher) rescan() error {
	watched := map[string]bool{}
	for _, dir := range w.dirs {
		watched[dir.path] = true
	}
	for _, dir := range maps.Clone(w.dirs) {
		if dir.path == "/" || !watched[filepath.Dir(dir.path)] || w.mounted[dir.path] {
			if err := w.add(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// close stops watching, and may be called twice. Once it returns, the callback that was
// passed to [Area.Watch] is not running and will not be called.
func (w *watcher) close() {
	w.events.Close()
	w.running.Wait()
}
