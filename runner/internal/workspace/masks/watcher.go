package masks

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/workspace/inotify"
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
)

// maxPathsPerWatch limits the paths that are remembered for one directory. A directory
// gains a path each time it is moved, or reached through another mount.
const maxPathsPerWatch = 4

// watcher turns inotify events into entries. It is never closed: it is needed until
// init exits.
type watcher struct {
	events *inotify.Watcher
	// mu guards dirs against the goroutines of a walk. run does not take it, because
	// every walk has ended before the next event is handled.
	mu   sync.Mutex
	dirs map[inotify.WatchID][]string
}

func newWatcher() *watcher {
	return &watcher{events: inotify.New(inotify.Added), dirs: map[inotify.WatchID][]string{}}
}

// add watches a directory, unless neither the host nor the workload can change it.
func (w *watcher) add(dir entry) error {
	if region := dir.Region(); region.Backing != policy.BackedByHost && !region.Private() {
		return nil
	}
	id, err := w.events.Add(dir.Path)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(w.dirs[id]), func(abs string) bool { return abs == dir.Path })
	w.dirs[id] = append(others[max(0, len(others)+1-maxPathsPerWatch):], dir.Path)
	return nil
}

// run calls added for each name that is added, once for each known path of
// its directory. It calls rescan when the kernel has dropped events.
func (w *watcher) run(r *rules.Rules, added func(entry) error, rescan func() error) error {
	return w.events.Run(func(event inotify.Event) error {
		switch event.Kind {
		case inotify.Overflow:
			return rescan()
		case inotify.Unwatched:
			delete(w.dirs, event.Watch)
			return nil
		}
		kind := uint8(unix.DT_REG)
		if event.IsDir {
			kind = unix.DT_DIR
		}
		for _, dir := range w.dirs[event.Watch] {
			if err := added(entry{Position: r.At(dir)}.child(event.Name, kind)); err != nil {
				return err
			}
		}
		return nil
	})
}
