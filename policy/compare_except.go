package policy

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// specialisations returns the names that match a pattern, and that the new policy may guard less than the
// pattern itself: those that an except entry matches, and those that git's rules set apart.
func (f *fileSearch) specialisations(c Cursor, pattern string) []string {
	names := []string{pattern}
	// Each scope that has a guard on a path needs an entry of its own to lift it.
	edges := c.except.edges()
	for range bits.OnesCount64(uint64(f.after.Tree().excepts.all() &^ c.except.lifted)) {
		for _, name := range names {
			for _, edge := range edges {
				if !f.spend(1) {
					return nil
				}
				names = append(names, f.intersectStars(name, edge)...)
			}
		}
		slices.Sort(names)
		names = slices.Compact(names)
	}
	if c.git.place.InModules() {
		for _, name := range [...]string{"logs", "refs"} {
			if wildcard.Match(pattern, name) {
				names = append(names, name)
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == pattern })
}

// specialise puts the specialisations of each transition before it, because they give shorter witnesses.
func (f *fileSearch) specialise(c Cursor, transitions []transition) []transition {
	if f.after.Tree().excepts.root == nil && !c.git.place.InModules() {
		return transitions
	}
	var all []transition
	for _, m := range transitions {
		for _, name := range append(f.specialisations(c, m.name), m.name) {
			all = append(all, transition{name, m.to})
		}
	}
	return all
}

// edges lists the names and patterns that lead on from here. It omits the literal paths, which the walk visits.
func (c exceptCursor) edges() []string {
	var edges []string
	for _, n := range c.states {
		edges = slices.AppendSeq(edges, maps.Keys(n.named))
	}
	for _, n := range c.globStates() {
		for _, s := range n.starred {
			edges = append(edges, s.pattern)
		}
	}
	return edges
}

func (c exceptCursor) globStates() []*node { return withStarred(c.states, c.exact) }

// withStarred adds the node of an exact path to a list of states, if globs start at it.
func withStarred(states []*node, exact *node) []*node {
	if exact != nil && exact.starred != nil {
		return append(slices.Clip(states), exact)
	}
	return states
}

// liftersOf returns the except entries that are the reason why a guard of the old policy is gone at a path.
// It returns none if the new policy lacks the guard altogether.
func (f *fileSearch) liftersOf(at *pathPair, old *Guard) []*Guard {
	var lifters []*Guard
	for _, except := range at.new.except.by {
		if f.spend(1) && f.keptGuards()[scopedPath{except.Scope, old.Path}] {
			lifters = append(lifters, except)
		}
	}
	return lifters
}

type scopedPath struct {
	scope int
	path  Path
}

// keptGuards returns the deny, blank and protect entries of the new policy.
func (f *fileSearch) keptGuards() map[scopedPath]bool {
	if f.kept == nil {
		f.kept = map[scopedPath]bool{}
		for _, guard := range f.after.policy.Guards() {
			if guard.liftable() {
				f.kept[scopedPath{guard.Scope, guard.Path}] = true
			}
		}
	}
	return f.kept
}
