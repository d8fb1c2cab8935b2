package policy

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/gitpath"
	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// globSearch looks for paths that a glob of the old policy guards and the new policy does
// not. It follows one old glob at a time, and uses each pattern as a literal name, because
// that is the name which the fewest new guards match. Only the new policy's automaton is
// run in full, so the numbers of states do not multiply. An except entry guards less where it
// matches more, so the names that it matches are tried as well.
type globSearch struct {
	ids map[any]uint32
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
	oldExcepts    string
	oldGit        gitpath.Place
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
	asking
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

// restriction is like strength, but counts an approve entry too.
func restriction(guard, approval *Guard) guardStrength {
	if guard == nil && approval != nil {
		return asking
	}
	return strength(guard)
}

func (c Cursor) restriction() guardStrength { return restriction(c.guard, c.approval) }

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
	// Usually the new policy has all the same globs.
	if len(f.uncovered(oldState, counterpartOf(oldState, at.new))) == 0 {
		return
	}
	state := globState{
		oldState, f.globs.statesOf(at.new), string(f.globs.appendExcepts(nil, at.old.except)), at.old.git.place,
		f.before.classOf(at.old.region), f.after.classOf(at.new.region), at.old.restriction(), at.new.restriction(),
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
		next.old = Cursor{region: at.old.region, guard: at.old.guard, approval: at.old.approval, except: next.old.except, git: next.old.git}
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
		if guard := n.guardUnless(at.old.except.lifted); restriction(guard, n.approval) > max(at.old.restriction(), at.new.restriction()) {
			guarded := at
			guarded.old.guard, guarded.old.approval = guard, n.approval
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
	transitions := f.uncovered(oldState, counterpartOf(oldState, c))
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
	return f.specialise(c, transitions)
}

// counterpartOf returns the state of a cursor that resembles one of the old policy, or nil.
func counterpartOf(oldState *node, c Cursor) (counterpart *node) {
	for _, state := range c.states {
		if state.loops == oldState.loops && state.floating == oldState.floating && state.label == oldState.label {
			counterpart = state
		}
	}
	return counterpart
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
		if (s.guards != 0 || s.approves) && (counterpart == nil || !f.covered(s.node, counterpart.starredBy(s.pattern))) {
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
	return n == nil || counterpart != nil && restriction(counterpart.guard, counterpart.approval) >= restriction(n.guardUnless(0), n.approval) &&
		f.covered(n.deep, counterpart.deep) && len(f.uncovered(n, counterpart)) == 0
}

// statesOf returns a key for the states of a cursor's automata.
func (g *globSearch) statesOf(c Cursor) string {
	key := appendIDs(nil, &g.ids, withStarred(c.states, c.exact))
	key = appendIDs(key, &g.ids, []gitCursor{c.git})
	return string(g.appendExcepts(key, c.except))
}

// appendExcepts includes the entries that have matched, so that the gain of each is found.
func (g *globSearch) appendExcepts(key []byte, c exceptCursor) []byte {
	return appendIDs(appendIDs(key, &g.ids, c.globStates()), &g.ids, c.by)
}

// appendIDs appends a set to a key. It numbers the members as it meets them.
func appendIDs[T comparable](key []byte, known *map[any]uint32, set []T) []byte {
	if *known == nil {
		*known = map[any]uint32{}
	}
	ids := make([]uint32, len(set))
	for i, member := range set {
		if ids[i] = (*known)[member]; ids[i] == 0 {
			ids[i] = uint32(len(*known) + 1)
			(*known)[member] = ids[i]
		}
	}
	slices.Sort(ids)
	for _, id := range append(ids, 0) {
		key = binary.LittleEndian.AppendUint32(key, id)
	}
	return key
}
