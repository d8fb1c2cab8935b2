package undo

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

// Outcome says what an undo did.
type Outcome struct {
	// Undone counts the changes that were undone.
	Undone  int
	Skipped []Skipped
	// Spared lists the git directories in which the run's objects were left, because newer refs may need them.
	Spared []string
}

// Skipped is a change that was not undone, or a git directory of which none was.
type Skipped struct {
	Path   string
	GitDir bool
	// Cause is the path that Reason is about. Without a Reason, Cause was skipped itself.
	Cause, Reason string
	// Forcible says that forcing would undo it.
	Forcible bool
}

// Undo restores the files at and beneath some absolute paths, or all if there are none. It skips a file that
// has changed since the run, unless force is set. The run must be exclusive.
func (r *Run) Undo(paths []string, force bool) (outcome Outcome, err error) {
	defer func() {
		err = cmp.Or(err, r.closeDirs())
		if err = cmp.Or(err, r.flush()); err == nil {
			r.sweep()
		}
	}()
	// The log must say what became of an interrupted step before anything else is changed.
	if err := r.flush(); err != nil {
		return outcome, err
	} else if err := r.openDirs(); err != nil {
		return outcome, err
	}
	for n := range r.tree.all {
		r.disk.trim()
		if n.begun && n.pending() {
			r.removeTemporary(n)
		}
		if n.pending() && n.final.exists() && n.seen == nil {
			r.observeLate(n)
		}
	}
	p, err := newPlan(r, paths, force)
	if err != nil {
		return outcome, err
	}
	for _, dir := range p.git.spareObjects(p) {
		outcome.Spared = append(outcome.Spared, dir.shownPath())
	}
	due := p.sorted(p.due, origin)
	err = p.carryOut()
	for _, n := range due {
		if !n.pending() {
			outcome.Undone++
		}
	}
	outcome.Skipped = p.listSkipped()
	return outcome, err
}

// sorted returns the nodes that pass a test, each after the directories above it in a view.
func (p *plan) sorted(keep func(*node) bool, view func(*node) place) (nodes []*node) {
	depths := map[*node]int{}
	for n := range p.run.tree.all {
		if keep(n) {
			nodes, depths[n] = append(nodes, n), n.depth(view)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return depths[a] - depths[b] })
	return nodes
}

// carryOut first takes away what the run made, and then restores the rest in rounds. A round holds the files
// with the same number of git's markers in their paths, so a marker follows everything beside it.
func (p *plan) carryOut() error {
	removeCreated := func() error {
		created := p.sorted(func(n *node) bool { return n.created() && p.due(n) }, now)
		slices.Reverse(created)
		return p.each(created, p.remove)
	}
	if err := removeCreated(); err != nil {
		return err
	}
	var rounds [][]*node
	for _, n := range p.sorted(func(n *node) bool { return !n.created() && p.due(n) }, origin) {
		markers := 0
		for at := n.origin; at.exists(); at = at.dir.origin {
			markers += int(flag(isMarker(at.name)))
		}
		for len(rounds) <= markers {
			rounds = append(rounds, nil)
		}
		rounds[markers] = append(rounds[markers], n)
	}
	for _, round := range rounds {
		if err := p.each(round, p.restoreFile); err != nil {
			return err
		} else if err := p.each(round, p.bringBack); err != nil {
			return err
		} else if err := removeCreated(); err != nil {
			return err
		}
	}
	// A directory's mode comes last, because it may forbid changes to the directory.
	dirs := p.sorted(func(n *node) bool { return n.isDir && p.due(n) && n.dirty() && !n.displaced() }, now)
	slices.Reverse(dirs)
	return p.each(dirs, p.restoreDir)
}

// each takes a step for every node that is still due, and skips a node whose step fails.
func (p *plan) each(nodes []*node, step func(*node) error) error {
	for _, n := range nodes {
		if !p.due(n) {
			continue
		}
		p.run.disk.trim()
		err := step(n)
		if _, fatal := errors.AsType[logError](err); fatal {
			return err
		} else if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY) || missing(err) {
			p.skip(n, errChanged)
		} else if err != nil {
			p.skip(n, reason(err))
		}
	}
	return p.run.flush()
}

// remove deletes a file that the run made. A directory waits until its entries have left.
func (p *plan) remove(n *node) error {
	if len(n.entries) > 0 {
		return nil
	}
	if err := p.checkPresent(n); err != nil {
		return err
	} else if err := p.run.unlink(n.now); err != nil {
		return err
	}
	p.run.disk.forget(n)
	p.run.add(record{op: opRemoved, id: n.id})
	return nil
}

// restoreFile restores a modified file where it is now.
func (p *plan) restoreFile(n *node) error {
	if n.isDir || !n.dirty() || !n.now.exists() {
		return nil
	} else if err := p.checkPresent(n); err != nil {
		return err
	}
	r := p.run
	e, stat, err := r.disk.look(n.now)
	switch {
	case err == nil && !p.force && !r.asLeft(n, e, stat):
		// Someone has restored it already.
	case n.content == notKept:
		err = r.begin(n, func() error { return e.setAttributes(n.before) })
	case err == nil && inPlace(n, stat):
		err = r.begin(n, func() error { return r.overwrite(n, e) })
	default:
		if err == nil && isDir(stat.Mode) {
			_ = r.unlink(n.now) // if this fails, so does the next step
		}
		err = r.begin(n, func() error { return r.install(n, e, unix.Renameat) })
	}
	if err == nil {
		r.add(record{op: opRestored, id: n.id})
	}
	return err
}

// bringBack returns a file that was moved or deleted to its place.
func (p *plan) bringBack(n *node) (err error) {
	if !n.displaced() {
		return nil
	} else if err := p.checkOrigin(n); err != nil {
		return err
	}
	r := p.run
	if occupant := n.origin.dir.entries[n.origin.name]; occupant != nil {
		if err := r.move(occupant, place{n.origin.dir, r.temporary(occupant) + "-moved"}); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				_ = r.move(occupant, n.origin) // otherwise the next undo finds it
			}
		}()
	}
	e, stat, err := r.disk.look(n.origin)
	if err == nil && !n.now.exists() && (n.isDir && isDir(stat.Mode) || r.asBefore(n, e, stat)) {
		r.adopt(n)
		return nil
	} else if err == nil && p.force {
		err = r.unlink(n.origin)
	}
	switch {
	case err != nil && !errors.Is(err, unix.ENOENT):
		return err
	case n.now.exists():
		return r.move(n, n.origin)
	case n.isDir:
		err = unix.Mkdirat(e.dir, e.name, 0o700)
	default:
		err = r.begin(n, func() error { return r.install(n, e, fileat.RenameNoReplace) })
	}
	if err == nil {
		r.adopt(n)
	}
	return err
}

func (p *plan) restoreDir(n *node) error {
	r := p.run
	e, err := r.disk.entry(n.now)
	if err != nil {
		return err
	}
	// The directory stays open until the end, when it gets the mode that is recorded here.
	open := *n.before
	if open.mode&0o700 != 0o700 {
		r.add(record{op: opOpened, id: n.id, number: int64(open.mode)})
		open.mode |= 0o700
	} else if n.closedMode != 0 {
		r.add(record{op: opClosed, id: n.id})
	}
	if err = r.begin(n, func() error { return e.setAttributes(&open) }); err == nil {
		r.add(record{op: opRestored, id: n.id})
	}
	return err
}

func (p *plan) listSkipped() (list []Skipped) {
	whole := map[*node]bool{}
	for _, dir := range p.git.all {
		if dir.why != nil {
			s := skipped(dir.cause, dir.why)
			s.Path, s.GitDir = dir.dir.shownPath(), true
			list = append(list, s)
			for _, n := range dir.members {
				whole[n] = true
			}
		}
	}
	for n := range p.run.tree.all {
		if why := p.skipped[n]; why != nil && !whole[n] && !p.inWorkTree[n] {
			list = append(list, skipped(n.shownPath(), why))
		}
	}
	slices.SortStableFunc(list, func(a, b Skipped) int { return cmp.Compare(a.Path, b.Path) })
	return list
}

func skipped(path string, why error) Skipped {
	if blocked, ok := errors.AsType[blockedError](why); ok {
		return Skipped{Path: path, Cause: blocked.by.shownPath()}
	}
	return Skipped{Path: path, Cause: path, Reason: why.Error(), Forcible: errors.Is(why, errChanged) || errors.Is(why, errMixed) || errors.Is(why, errWorkTree) || errors.Is(why, errNewGitDir)}
}
