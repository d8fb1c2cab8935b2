// Package masks hides denied files: by a mount for those that exist at launch, and with an inotify
// watcher for those that the host creates later. On the way it finds the guarded links, whose targets
// the write broker must guard too. It never changes a file.
//
// To mask a path is to mount an inaccessible file or directory over it. Where no broker decides changes,
// it also mounts protected paths read-only, and pins their parents: a mount point cannot be renamed.
package masks

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/blank"
	"github.com/sbxc/sbxc/runner/internal/workspace/inotify"
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
)

// Guard keeps the masks of one sandbox in place. It runs in the sandbox's init.
type Guard struct {
	Rules *rules.Rules
	// Brokered holds the regions that are now read-only, and whose changes a broker must make.
	Brokered map[*policy.Region]bool
	// Blanks is nil unless the policy has a blank entry.
	Blanks *blank.Files
	// AtLaunch lists what was covered at launch.
	AtLaunch protocol.Started

	root     *rootfs.Root
	watcher  *watcher
	walker   walker
	launched bool
}

// Apply mounts the guards on the paths that exist, and starts to queue changes for [Guard.Watch].
func Apply(root *rootfs.Root, guards *protocol.Guards) (*Guard, error) {
	g := &Guard{Rules: rules.New(guards), root: root, watcher: newWatcher()}
	g.walker = walker{beforeRead: g.watcher.add, findSockets: guards.Sockets}
	if guards.HasBlank() {
		g.Blanks = blank.New(root, guards)
	}
	starts := []entry{g.entryAt("/")}
	for _, socket := range guards.ExceptedSockets {
		starts = append(starts, g.entryAt(socket))
	}
	for _, region := range g.Rules.Tree.Regions() {
		if guards.Sockets && grantedByPolicy(region) && (region.Parent == nil || !grantedByPolicy(region.Parent)) {
			starts = append(starts, g.entryAt(region.Path))
		}
	}
	found, err := g.find(starts...)
	if err != nil {
		return nil, err
	}
	if guards.Broker {
		g.Brokered = g.Rules.Brokered()
	}
	var dirs []string
	for region := range g.Brokered {
		dirs = append(dirs, region.Path)
	}
	if err := errors.Join(root.MakeTwin(dirs), root.PrepareGuards()); err != nil {
		return nil, fmt.Errorf("preparing masks: %w", err)
	}
	err = g.enforceAll(found)
	g.launched, g.walker.findSockets = true, false
	return g, err
}

// entryAt returns the entry for a path whose file type is not known yet.
func (g *Guard) entryAt(abs string) entry {
	if abs == "/" {
		return entry{Position: g.Rules.At(abs), kind: unix.DT_DIR}
	}
	return entry{Position: g.Rules.At(path.Dir(abs))}.child(path.Base(abs), unix.DT_UNKNOWN)
}

// find walks from some entries, and on from the target of each guarded link that it meets.
func (g *Guard) find(starts ...entry) (all []entry, err error) {
	for len(starts) > 0 {
		found, err := g.walker.walk(starts...)
		if err != nil {
			return nil, err
		}
		all, starts = append(all, found...), nil
		for _, e := range found {
			if e.unlistable {
				g.Rules.Hide(e.Path)
			} else if target := g.followLink(e); target != "" {
				// The target may not exist yet, so its parents are watched.
				for dir := target; dir != "/"; {
					dir = path.Dir(dir)
					if err := g.watcher.add(g.entryAt(dir)); errors.Is(err, inotify.ErrUnavailable) {
						return nil, err
					}
				}
				starts = append(starts, g.entryAt(target))
			}
		}
	}
	return all, nil
}

// followLink extends the guards of a symbolic link to its target, if that is in one of the policy's
// grants, or in scratch or state. It returns a target that is new.
func (g *Guard) followLink(e entry) string {
	if e.kind != unix.DT_LNK || e.Guard() == nil && !e.LeadsToGuard() {
		return ""
	}
	var resolver hostpath.Resolver
	target := resolver.Resolve(e.Path).Path
	if region := g.Rules.Tree.At(target).Region(); !grantedByPolicy(region) && !region.Private() {
		target = ""
	}
	link := protocol.GuardedLink{Path: e.Path, Target: target, Through: resolver.Visited()}
	if !g.launched {
		g.AtLaunch.Links = append(g.AtLaunch.Links, link)
	}
	if !g.Rules.AddLink(e.Position, target, link.Through) {
		return ""
	}
	return target
}

func (g *Guard) scan(starts ...entry) error {
	found, err := g.find(starts...)
	if err != nil {
		return err
	}
	return g.enforceAll(found)
}

func (g *Guard) enforceAll(found []entry) error {
	for _, e := range found {
		// A path inside a directory that was masked just now cannot be reached, and needs no mount.
		if err := g.enforce(e); err != nil && !vanished(err) && (!errors.Is(err, fs.ErrPermission) || !g.Rules.At(path.Dir(e.Path)).Denied()) {
			return fmt.Errorf("enforcing deny and protect on %s: %w", e.Path, err)
		}
	}
	return nil
}

func (g *Guard) enforce(e entry) error {
	region := e.Region()
	switch {
	case region.Backing == policy.BackedByNothing:
		return nil
	case e.unlistable:
		g.note(&g.AtLaunch.Hidden, e.Path)
		return g.root.Mask(e.Path)
	case e.kind == unix.DT_SOCK && !g.launched && grantedByPolicy(region) && !region.Rights.Has(policy.MayConnect):
		return g.root.Mask(e.Path)
	case e.guardRoot != nil && e.guardRoot.Kind == policy.PathBlank:
		g.note(&g.AtLaunch.Blank, e.Path)
		return errors.Join(g.Blanks.Add(e.Path), g.pin(path.Dir(e.Path)))
	case e.guardRoot != nil && e.Denied():
		g.note(&g.AtLaunch.Masked, e.Path)
		return errors.Join(g.root.Mask(e.Path), g.pin(path.Dir(e.Path)))
	case !g.writableDirectly(region) || e.Guard() != nil && e.guardRoot == nil:
		return nil
	case e.ProtectedBy(e.kind == unix.DT_DIR) != nil:
		return errors.Join(g.root.Protect(e.Path), g.pin(path.Dir(e.Path)))
	case e.Pinned():
		return g.pin(e.Path)
	}
	return nil
}

func (g *Guard) note(list *[]string, abs string) {
	if !g.launched {
		*list = append(*list, abs)
	}
}

func (g *Guard) writableDirectly(region *policy.Region) bool {
	return region.Rights.Has(policy.MayWrite) && !rules.InBrokered(g.Brokered, region)
}

// pin pins a path and those of its parents that the workload could rename without the broker.
func (g *Guard) pin(abs string) error {
	if abs == "/" || !g.writableDirectly(g.Rules.Tree.At(abs).Region()) {
		return nil
	}
	if err := g.pin(path.Dir(abs)); err != nil {
		return err
	}
	return g.root.Pin(abs)
}

// Watch masks what the host creates until Finish is called. After an error denied files are no longer
// masked, and the caller must stop the workload.
func (g *Guard) Watch() error {
	added := func(e entry) error {
		if e.kind != unix.DT_DIR && e.Guard() == nil && !e.LeadsToGuard() && !e.Pinned() {
			return nil
		}
		e.kind = unix.DT_UNKNOWN
		return g.scan(e)
	}
	return g.watcher.run(g.Rules, added, func() error { return g.scan(g.entryAt("/")) })
}

// CatchUp waits until at most backlog bytes of events are left to handle.
func (g *Guard) CatchUp(backlog int) { g.watcher.events.CatchUp(backlog) }

// Finish makes Watch return once it has handled every change made so far.
func (g *Guard) Finish() { g.watcher.events.Finish() }
