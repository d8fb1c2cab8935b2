package undo

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// The reasons for which a file is skipped.
var (
	errChanged  = errors.New("it has changed since the run")
	errMixed    = errors.New("another program changed it during the run")
	errLost     = errors.New("its old version was not kept")
	errNotEmpty = errors.New("it holds files that the run did not make")
	errNoDir    = errors.New("its directory is gone, or is now a link")
	errOccupied = errors.New("a directory that is not empty has taken its place")
)

// blockedError says that a file is skipped because another is.
type blockedError struct{ by *node }

func (e blockedError) Error() string { return e.by.shownPath() + " was skipped" }

// shownPath is the path by which a user knows a change.
func (n *node) shownPath() string {
	if n.created() {
		return n.path(final)
	}
	return n.path(origin)
}

// plan says which of a run's changes are undone.
type plan struct {
	run   *Run
	force bool
	// chosen holds the nodes that were asked for or that those need, and skipped says why some are left alone.
	chosen  map[*node]bool
	skipped map[*node]error
	// neededBy holds the reverse of needs.
	neededBy map[*node][]*node
	git      gitDirs
	// inWorkTree holds the nodes that are skipped only as a part of a working tree.
	inWorkTree map[*node]bool
}

func newPlan(r *Run, paths []string, force bool) (*plan, error) {
	p := &plan{run: r, force: force, chosen: map[*node]bool{}, skipped: map[*node]error{}, neededBy: map[*node][]*node{}, inWorkTree: map[*node]bool{}}
	named := make([]bool, len(paths))
	for n := range r.tree.all {
		wanted := len(paths) == 0
		if !wanted && (n.origin != n.final || n.before != nil) {
			from, to := n.path(origin), n.path(final)
			for i, path := range paths {
				if from != "" && policy.Within(from, path) || to != "" && policy.Within(to, path) {
					wanted, named[i] = true, true
				}
			}
		}
		if wanted {
			p.choose(n)
		}
	}
	if i := slices.Index(named, false); i >= 0 {
		return nil, &UnchangedError{paths[i]}
	}
	p.git = findGitDirs(p)
	// A file's own reason is better than one that it gets from another, so those come first.
	var first []*node
	for n := range r.tree.all {
		if !p.chosen[n] {
			continue
		}
		r.disk.trim()
		if err := p.check(n); err != nil {
			p.skipped[n] = err
		}
		if p.skipped[n] != nil {
			first = append(first, n)
		}
	}
	for _, n := range first {
		p.spread(n)
	}
	p.git.check(p)
	p.keepWorkTrees()
	p.checkGuards()
	return p, nil
}

// UnchangedError says that a run changed nothing at or beneath a path.
type UnchangedError struct{ Path string }

func (e *UnchangedError) Error() string { return "the run did not change " + e.Path }

func (p *plan) choose(n *node) {
	if p.chosen[n] || !n.pending() {
		return
	}
	p.chosen[n] = true
	for _, other := range needs(n) {
		p.neededBy[other] = append(p.neededBy[other], n)
		p.choose(other)
	}
}

// needs returns the nodes that must be restored if this one is to be.
func needs(n *node) (others []*node) {
	if n.created() {
		for _, entry := range n.entries {
			others = append(others, entry)
		}
		return others
	}
	for dir := n.origin.dir; dir != nil; dir = dir.origin.dir {
		if dir.displaced() {
			others = append(others, dir)
			break
		}
	}
	if occupant := n.origin.dir.entries[n.origin.name]; occupant != nil && occupant != n {
		others = append(others, occupant)
	}
	return others
}

// due reports whether a node is still to be restored.
func (p *plan) due(n *node) bool { return p.chosen[n] && p.skipped[n] == nil && n.pending() }

// skip leaves a node alone, with all that depends on it.
func (p *plan) skip(n *node, why error) {
	if p.due(n) {
		p.skipped[n] = why
		p.spread(n)
	}
}

func (p *plan) spread(n *node) {
	// A git directory goes first, so that its report names the first cause.
	p.git.spread(p, n)
	for _, other := range p.neededBy[n] {
		p.skip(other, blockedError{n})
	}
}

// check says why a node cannot be restored, apart from the nodes that it needs.
func (p *plan) check(n *node) error {
	if n.content == lost {
		return errLost
	}
	if n.content.isSaved() && !n.restored {
		// A loss of power can leave a copy short.
		if saved, err := p.run.savedEntry(n).stat(); err != nil || n.content == copied && saved.Size != n.before.size {
			return errLost
		}
	}
	if n.now.exists() {
		if err := p.checkPresent(n); err != nil {
			return err
		}
	}
	if n.mixed && !n.now.exists() && !n.begun && !p.force {
		return errMixed
	}
	if n.displaced() {
		return p.checkOrigin(n)
	}
	return nil
}

// checkPresent checks a file that the run left behind.
func (p *plan) checkPresent(n *node) error {
	e, stat, err := p.run.disk.look(n.now)
	switch {
	case err != nil && !missing(err):
		return reason(err)
	case err != nil && n.created():
		return nil
	case err != nil || isDir(stat.Mode) != n.isDir:
		// Only a file that was saved can be made anew, and a new one deleted.
		if !p.force || !n.created() && (n.isDir || !n.content.isSaved() || n.restored) {
			return errChanged
		} else if _, err := p.run.disk.entry(n.now); err != nil {
			return errNoDir
		}
		return p.checkRemovable(e, stat)
	case n.created() && n.isDir:
		names, err := e.names()
		if err == nil && slices.ContainsFunc(names, func(name string) bool { return n.entries[name] == nil }) {
			return errNotEmpty
		}
		return reason(err)
	case p.force || p.run.asLeft(n, e, stat) || p.run.asBefore(n, e, stat):
		return nil
	case n.mixed:
		return errMixed
	}
	return errChanged
}

// checkRemovable checks a file that is in the way under --force. A directory's contents are never removed.
func (p *plan) checkRemovable(e entry, stat *unix.Stat_t) error {
	if stat != nil && isDir(stat.Mode) {
		if names, err := e.names(); err != nil || len(names) > 0 {
			return errOccupied
		}
	}
	return nil
}

// checkOrigin checks the place to which a file must return.
func (p *plan) checkOrigin(n *node) error {
	if dir := n.origin.dir; !dir.now.exists() && dir != p.run.tree.root() {
		return nil // undo makes the directory
	}
	if occupant := n.origin.dir.entries[n.origin.name]; occupant != nil && (occupant.created() || occupant.displaced()) {
		return nil // undo takes it away
	} else if occupant != nil {
		return errors.New("another program put a file in its place during the run")
	}
	if _, err := p.run.disk.entry(n.origin); missing(err) {
		return errNoDir
	}
	switch e, stat, err := p.run.disk.look(n.origin); {
	case missing(err):
		return nil
	case err != nil:
		return reason(err)
	case !n.now.exists() && (n.isDir && isDir(stat.Mode) || p.run.asBefore(n, e, stat)):
		return nil
	case !p.force:
		return errChanged
	default:
		return p.checkRemovable(e, stat)
	}
}

// asLeft reports whether a file is as the run, or an undo that was interrupted, left it.
func (r *Run) asLeft(n *node, e entry, stat *unix.Stat_t) bool {
	switch {
	case n.restored, n.isDir && (n.before == nil || !n.final.exists()):
		return true
	case n.begun && (n.content == notKept || inPlace(n, stat)):
		return true
	case n.seen == nil || n.mixed:
		return false
	}
	// git status rewrites the index without changing what it stages.
	return n.seen.matches(stat) || n.digest != "" && n.digest == indexDigest(e)
}

// asBefore reports whether a file has the content and the mode that it had before the run.
func (r *Run) asBefore(n *node, e entry, stat *unix.Stat_t) bool {
	if n.before == nil || n.before.mode != stat.Mode {
		return false
	}
	// A file that an interrupted undo has restored may have a mode that forbids reading it.
	return n.isDir || (n.content == notKept || n.begun) && n.before.matches(stat) || n.content.isSaved() && sameContent(e, r.savedEntry(n))
}
