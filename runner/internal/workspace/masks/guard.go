// Package masks enforces protect and deny inside grants: by mounts for what exists
// at launch, and by a watcher for what appears or is replaced afterwards.
package masks

import (
	"fmt"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// replacementGrace is how long a protected file may be away and still count as
// replaced by the host, as when an editor moves it aside and writes a new one.
const replacementGrace = 50 * time.Millisecond

// Guard keeps the guards of one sandbox in force. It runs in the sandbox's init.
type Guard struct {
	rules
	root    *rootfs.Root
	watcher *watcher
	walker  walker
	notify  func(protocol.Quarantine)

	launched bool
	masked   []string
	// protected holds the protected paths that belong there, each with the time at
	// which the host took it away, if it did.
	protected map[string]time.Time
	// targets holds where guarded links lead, and the directories on the way there.
	targets map[string]*policy.Guard
}

// Apply mounts the guards on all that exists, and begins to collect changes.
func Apply(root *rootfs.Root, guards *protocol.Guards, notify func(protocol.Quarantine)) (*Guard, error) {
	g := &Guard{
		rules: arrange(guards), root: root, notify: notify, watcher: newWatcher(),
		protected: map[string]time.Time{}, targets: map[string]*policy.Guard{},
	}
	g.walker = walker{enter: g.watcher.add, sockets: guards.Sockets}
	if err := root.PrepareGuards(); err != nil {
		return nil, fmt.Errorf("preparing masks: %w", err)
	}
	starts := []entry{g.at("/")}
	for _, region := range g.tree.Regions() {
		if guards.Sockets && granted(region) && (region.Parent == nil || !granted(region.Parent)) {
			starts = append(starts, g.at(region.Path))
		}
	}
	err := g.scan(starts...)
	g.launched, g.walker.sockets = true, false
	return g, err
}

// Masked lists the denied paths that were found at launch.
func (g *Guard) Masked() []string { return g.masked }

func (g *Guard) scan(starts ...entry) error {
	found, err := g.walker.walk(starts...)
	for i := 0; i < len(found) && err == nil; i++ {
		if err = g.enforce(found[i]); vanished(err) {
			err = nil
		} else if err != nil {
			err = fmt.Errorf("guarding %s: %w", found[i].path, err)
		}
	}
	return err
}

func (g *Guard) enforce(e entry) error {
	region := e.cursor.Region()
	writable := region.Rights.Has(policy.MayWrite)
	switch {
	case region.Backing == policy.BackedByNothing:
		return nil
	case e.opaque, e.kind == unix.DT_SOCK && !g.launched && granted(region) && !region.Rights.Has(policy.MayConnect):
		return g.root.Mask(e.path)
	case e.begins != nil && e.begins.Kind == policy.PathDeny:
		return g.deny(e)
	case e.begins != nil && !writable:
		return g.followLink(e)
	case !writable || e.cursor.Guard() != nil && e.begins == nil:
		return nil
	}
	if guard := g.protection(e); guard != nil {
		return g.protect(e, guard)
	}
	return g.pin(e.path)
}

func (g *Guard) deny(e entry) error {
	if err := g.followLink(e); err != nil {
		return err
	}
	if !g.launched {
		g.masked = append(g.masked, e.path)
	}
	if err := g.root.Mask(e.path); err != nil {
		return err
	}
	return g.pin(path.Dir(e.path))
}

func (g *Guard) protect(e entry, guard *policy.Guard) error {
	if away, known := g.protected[e.path]; g.launched && (!known || !away.IsZero() && time.Since(away) > replacementGrace) {
		delete(g.protected, e.path)
		return quarantine(e.path, guard, g.notify)
	}
	g.protected[e.path] = time.Time{}
	if err := g.followLink(e); err != nil {
		return err
	}
	if err := g.root.Protect(e.path); err != nil {
		return err
	}
	return g.pin(path.Dir(e.path))
}

// pin pins a path and the directories above it, as far as the workload could move them.
func (g *Guard) pin(abs string) error {
	if abs == "/" || !g.tree.At(abs).Region().Rights.Has(policy.MayWrite) {
		return nil
	}
	if err := g.pin(path.Dir(abs)); err != nil {
		return err
	}
	return g.root.Pin(abs)
}

// followLink extends a link's guard to its target, unless that is the system's.
func (g *Guard) followLink(e entry) error {
	if e.kind != unix.DT_LNK || e.begins == nil {
		return nil
	}
	target := new(hostpath.Resolver).Resolve(e.path).Path
	if region := g.tree.At(target).Region(); !granted(region) && !region.Private() || g.targets[target] != nil {
		return nil
	}
	g.targets[target] = e.begins
	for dir := path.Dir(target); ; dir = path.Dir(dir) {
		if _, known := g.targets[dir]; !known {
			g.targets[dir] = nil
		}
		if err := g.watcher.add(g.at(dir)); err != nil && !vanished(err) {
			return err
		}
		if dir == "/" {
			return g.scanTargets(target)
		}
	}
}

// scanTargets guards the targets of links at and beneath a path.
func (g *Guard) scanTargets(abs string) error {
	for target, guard := range g.targets {
		if !policy.Within(target, abs) {
			continue
		}
		e := g.at(target)
		var err error
		if e.begins = guard; guard != nil {
			err = g.scan(e)
		} else {
			err = g.watcher.add(e)
		}
		if err != nil && !vanished(err) {
			return err
		}
	}
	return nil
}

// changed handles one name that came or went in a watched directory.
func (g *Guard) changed(e entry, gone bool) error {
	if gone {
		if _, known := g.protected[e.path]; known {
			g.protected[e.path] = time.Now()
		}
		return nil
	}
	if _, known := g.targets[e.path]; known {
		if err := g.scanTargets(e.path); err != nil {
			return err
		}
	}
	if e.kind != unix.DT_DIR && !g.walker.notable(e) {
		return nil
	}
	e.kind = unix.DT_UNKNOWN
	return g.scan(e)
}

// Watch enforces the guards on every change until Finish is called. After an error
// they no longer hold, and the workload must be stopped.
func (g *Guard) Watch() error {
	return g.watcher.run(g.changed, func() error {
		if err := g.scanTargets("/"); err != nil {
			return err
		}
		return g.scan(g.at("/"))
	})
}

// Finish makes Watch return once it has handled every change made so far.
func (g *Guard) Finish() { g.watcher.events.Finish() }
