package policy

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// globSearch looks for paths that a glob of the old policy guards and the new policy does
// not. It follows one old glob at a time, and uses each pattern as a literal name, because
// that is the name which the fewest new guards match. Only the new policy's automaton is
// run in full, so the numbers of states do not multiply.
type globSearch struct {
	ids map[*node]uint32
	// pending lists the transitions that have not yet been taken from each state. A
	// transition is postponed if the walk visits its name here, and is taken from another
	// directory.
	pending        map[globState][]transition
	uncoveredCache map[[2]*node][]transition
}

// globState is everything that the search beneath a path depends on.
type globState struct {
	oldState      *node
	states        string
	old, new      regionClass
	before, after guardStrength
}

type regionClass struct {
	backing Backing
	rights  Rights
	hides   bool
}

// transition is an edge of the old policy's automaton.
type transition struct {
	name string
	to   *node
}

type guardStrength uint8

const (
	unguarded guardStrength = iota
	protecting
	denying
)

func strength(g *Guard) guardStrength {
	switch {
	case g == nil:
		return unguarded
	case g.Kind == PathProtect:
		return protecting
	}
	return denying
}

func (f *fileSearch) tryOldGlobs(at pathPair) {
	if strength(at.old.guard) == denying {
		return
	}
	oldStates := at.old.states
	if at.old.exact != nil && at.old.exact.starred != nil {
		oldStates = append(slices.Clip(oldStates), &node{starred: at.old.exact.starred})
	}
	at.old.states = nil
	for _, oldState := range oldStates {
		f.follow(at, oldState)
	}
}

func (f *fileSearch) follow(at pathPair, oldState *node) {
	if strength(at.new.guard) == denying || !f.spend(1+len(at.new.states)) {
		return
	}
	state := globState{
		oldState, f.globs.statesOf(at.new), f.before.classOf(at.old.region), f.after.classOf(at.new.region),
		strength(at.old.guard), strength(at.new.guard),
	}
	transitions, seen := f.globs.pending[state]
	if !seen {
		transitions = f.transitionsOf(oldState, at.new, state.new.hides)
	}
	var postponed, ready []transition
	for _, m := range transitions {
		if !f.spend(1) {
			return
		}
		if strings.Contains(m.name, "*") {
			m.name = f.unusedName(at, m.name)
		}
		if at.visits(m.name) || at.leavesRegion(m.name) {
			postponed = append(postponed, m)
		} else {
			ready = append(ready, m)
		}
	}
	if f.globs.pending == nil {
		f.globs.pending = map[globState][]transition{}
	}
	// One directory deeper the state may be the same, and the postponed transitions
	// possible.
	f.globs.pending[state] = postponed
	for _, m := range ready {
		next := at.child(m.name)
		next.old = Cursor{region: at.old.region, guard: at.old.guard}
		f.arrive(next, m.to)
	}
}

// leavesRegion reports whether a name belongs to a region whose path is a glob. The walk
// visits those.
func (at pathPair) leavesRegion(name string) bool {
	return slices.ContainsFunc([]*node{at.old.exact, at.new.exact}, func(n *node) bool {
		return n != nil && n.stars != nil && slices.ContainsFunc(n.stars.candidates(nil, name), func(i int) bool {
			return n.starred[i].region != nil && wildcard.Match(n.starred[i].pattern, name)
		})
	})
}

func (f *fileSearch) arrive(at pathPair, n *node) {
	for ; n != nil; n = n.deep {
		if strength(n.guard) > max(strength(at.old.guard), strength(at.new.guard)) {
			guarded := at
			guarded.old.guard = n.guard
			if f.compareAt(&guarded); f.after.classOf(at.new.region).hides {
				f.tryAnyProgram(guarded)
			}
		}
		f.follow(at, n)
	}
}

func (d *Decider) classOf(r *Region) regionClass {
	return regionClass{r.Backing, r.Rights, d.policy.Programs != nil && d.tree().IsBinFolder(r)}
}

// transitionsOf lists the transitions from a state, except those that lead only to guards
// which the new policy has in identical form.
func (f *fileSearch) transitionsOf(oldState *node, c Cursor, hides bool) []transition {
	var counterpart *node
	for _, state := range c.states {
		if state.loops == oldState.loops && state.floating == oldState.floating && state.label == oldState.label {
			counterpart = state
		}
	}
	transitions := f.uncovered(oldState, counterpart)
	if hides {
		// A bin directory shows only the listed programs, so a pattern matters only for their
		// names.
		for _, m := range transitions {
			for _, name := range f.programs.names {
				if f.spend(1) && name != m.name && wildcard.Match(m.name, name) {
					transitions = append(slices.Clip(transitions), transition{name, m.to})
				}
			}
		}
	}
	if oldState.loops && len(transitions) > 0 {
		transitions = append(slices.Clip(transitions), transition{anyName, oldState})
	}
	return transitions
}

// uncovered lists the transitions from n that lead to a guard which counterpart lacks.
func (f *fileSearch) uncovered(n, counterpart *node) []transition {
	if transitions, known := f.globs.uncoveredCache[[2]*node{n, counterpart}]; known {
		return transitions
	}
	var transitions []transition
	for _, name := range slices.Sorted(maps.Keys(n.named)) {
		if counterpart == nil || !f.covered(n.named[name], counterpart.named[name]) {
			transitions = append(transitions, transition{name, n.named[name]})
		}
	}
	for _, s := range n.starred {
		if s.guards != 0 && (counterpart == nil || !f.covered(s.node, counterpart.starredBy(s.pattern))) {
			transitions = append(transitions, transition{s.pattern, s.node})
		}
	}
	slices.SortStableFunc(transitions, func(a, b transition) int { return strings.Compare(a.name, b.name) })
	if f.globs.uncoveredCache == nil {
		f.globs.uncoveredCache = map[[2]*node][]transition{}
	}
	if len(n.named)+len(n.starred) > 0 {
		f.globs.uncoveredCache[[2]*node{n, counterpart}] = transitions
	}
	return transitions
}

func (f *fileSearch) covered(n, counterpart *node) bool {
	return n == nil || counterpart != nil && strength(counterpart.guard) >= strength(n.guard) && f.covered(n.deep, counterpart.deep) && len(f.uncovered(n, counterpart)) == 0
}

// statesOf returns a key for the glob states of a cursor.
func (g *globSearch) statesOf(c Cursor) string {
	if g.ids == nil {
		g.ids = map[*node]uint32{}
	}
	nodes := c.states
	if c.exact != nil && c.exact.starred != nil {
		nodes = append(slices.Clip(nodes), c.exact)
	}
	ids := make([]uint32, len(nodes))
	for i, n := range nodes {
		if g.ids[n] == 0 {
			g.ids[n] = uint32(len(g.ids) + 1)
		}
		ids[i] = g.ids[n]
	}
	slices.Sort(ids)
	var key []byte
	for _, id := range ids {
		key = binary.LittleEndian.AppendUint32(key, id)
	}
	return string(key)
}
