// Package masks enforces guards, which are the deny and protect entries inside a grant. Mounts
// enforce them for the paths that exist at launch, and an inotify watcher for those that
// appear or are replaced later.
//
// To mask a path is to mount an inaccessible file or directory over it. To pin a path is to
// make it a mount point, which cannot be renamed, removed or replaced. To quarantine a path is
// to rename it to NAME.sbxc-quarantine.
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

// replacementGrace is how long a protected file may be missing and still count as replaced by
// the host. Some editors save a file by moving it aside and writing a new one.
const replacementGrace = 50 * time.Millisecond

// Guard enforces the guards of one sandbox. It runs in the sandbox's init.
type Guard struct {
	rules
	root    *rootfs.Root
	watcher *watcher
	walker  walker
	notify  func(protocol.Quarantine)

	launched bool
	masked   []string
	// protected holds the protected paths that existed at launch. The value is the time at
	// which the host removed the path, or zero while it exists.
	protected map[string]time.Time
	// linkTargets maps the target of each guarded symbolic link to its guard, and the target's
	// ancestor directories to nil.
	linkTargets map[string]*policy.Guard
}

// Apply mounts the guards on the paths that exist, and starts to queue changes for
// [Guard.Watch].
func Apply(root *rootfs.Root, guards *protocol.Guards, notify func(protocol.Quarantine)) (*Guard, error) {
	g := &Guard{
		rules: newRules(guards), root: root, notify: notify, watcher: newWatcher(),
		protected: map[string]time.Time{}, linkTargets: map[string]*policy.Guard{},
	}
	g.walker = walker{beforeRead: g.watcher.add, findSockets: guards.Sockets}
	if err := root.PrepareGuards(); err != nil {
		return nil, fmt.Errorf("preparing masks: %w", err)
	}
	starts := []entry{g.entryAt("/")}
	for _, region := range g.tree.Regions() {
		if guards.Sockets && grantedByPolicy(region) && (region.Parent == nil || !grantedByPolicy(region.Parent)) {
			starts = append(starts, g.entryAt(region.Path))
		}
	}
	err := g.scan(starts...)
	g.launched, g.walker.findSockets = true, false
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
			err = fmt.Errorf("enforcing deny and protect on %s: %w", found[i].path, err)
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
	case e.unlistable, e.kind == unix.DT_SOCK && !g.launched && grantedByPolicy(region) && !region.Rights.Has(policy.MayConnect):
		return g.root.Mask(e.path)
	case e.guardRoot != nil && e.guardRoot.Kind == policy.PathDeny:
		return g.deny(e)
	case e.guardRoot != nil && !writable:
		return g.followLink(e)
	case !writable || e.cursor.Guard() != nil && e.guardRoot == nil:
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
	if removedAt, known := g.protected[e.path]; g.launched && (!known || !removedAt.IsZero() && time.Since(removedAt) > replacementGrace) {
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

// pin pins a path and those of its ancestors that the workload could rename.
func (g *Guard) pin(abs string) error {
	if abs == "/" || !g.tree.At(abs).Region().Rights.Has(policy.MayWrite) {
		return nil
	}
	if err := g.pin(path.Dir(abs)); err != nil {
		return err
	}
	return g.root.Pin(abs)
}

// followLink extends the guard on a symbolic link to the link's target, if the target is in
// one of the policy's grants, or in scratch or state.
func (g *Guard) followLink(e entry) error {
	if e.kind != unix.DT_LNK || e.guardRoot == nil {
		return nil
	}
	target := new(hostpath.Resolver).Resolve(e.path).Path
	if region := g.tree.At(target).Region(); !grantedByPolicy(region) && !region.Private() || g.linkTargets[target] != nil {
		return nil
	}
	g.linkTargets[target] = e.guardRoot
	for dir := path.Dir(target); ; dir = path.Dir(dir) {
		if _, known := g.linkTargets[dir]; !known {
			g.linkTargets[dir] = nil
		}
		if err := g.watcher.add(g.entryAt(dir)); err != nil && !vanished(err) {
			return err
		}
		if dir == "/" {
			return g.scanLinkTargets(target)
		}
	}
}

// scanLinkTargets enforces the guards on the link targets at and beneath a path.
func (g *Guard) scanLinkTargets(abs string) error {
	for target, guard := range g.linkTargets {
		if !policy.Within(target, abs) {
			continue
		}
		e := g.entryAt(target)
		var err error
		if e.guardRoot = guard; guard != nil {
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

// handleChange handles a name that was added to or removed from a watched directory.
func (g *Guard) handleChange(e entry, removed bool) error {
	if removed {
		if _, known := g.protected[e.path]; known {
			g.protected[e.path] = time.Now()
		}
		return nil
	}
	if _, known := g.linkTargets[e.path]; known {
		if err := g.scanLinkTargets(e.path); err != nil {
			return err
		}
	}
	if e.kind != unix.DT_DIR && !g.walker.needsMount(e) {
		return nil
	}
	e.kind = unix.DT_UNKNOWN
	return g.scan(e)
}

// Watch enforces the guards on every change until Finish is called. After an error the guards
// are no longer enforced, and the caller must stop the workload.
func (g *Guard) Watch() error {
	return g.watcher.run(g.handleChange, func() error {
		if err := g.scanLinkTargets("/"); err != nil {
			return err
		}
		return g.scan(g.entryAt("/"))
	})
}

// Finish makes Watch return once it has handled every change made so far.
func (g *Guard) Finish() { g.watcher.events.Finish() }
