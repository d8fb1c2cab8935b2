package policy

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// globSearch looks for paths that a glob of the old policy guards and the new
// policy does not. It follows one old glob at a time, and takes each pattern as a
// name, which is the name that the fewest new guards match. Only the new policy's
// automaton is run whole, so the states do not multiply.
type globSearch struct {
	ids map[*node]uint32
	// pending holds the moves that are still to be made from each state. A move
	// waits while the walk spells its name, and is made from another directory.
	pending map[globState][]move
	rests   map[[2]*node][]move
}

// globState is all that the search beneath a path depends on.
type globState struct {
	thread       *node
	states       string
	old, new     regionClass
	before, held guardStrength
}

type regionClass struct {
	backing Backing
	rights  Rights
	hides   bool
}

// move is an edge of the old automaton.
type move struct {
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

func (f *fileSearch) tryOldGlobs(at spot) {
	if strength(at.old.guard) == denying {
		return
	}
	threads := at.old.states
	if at.old.exact != nil && at.old.exact.starred != nil {
		threads = append(slices.Clip(threads), &node{starred: at.old.exact.starred})
	}
	at.old.states = nil
	for _, thread := range threads {
		f.follow(at, thread)
	}
}

func (f *fileSearch) follow(at spot, thread *node) {
	if strength(at.new.guard) == denying || !f.spend(1+len(at.new.states)) {
		return
	}
	state := globState{
		thread, f.globs.statesOf(at.new), f.before.classOf(at.old.region), f.after.classOf(at.new.region),
		strength(at.old.guard), strength(at.new.guard),
	}
	moves, seen := f.globs.pending[state]
	if !seen {
		moves = f.movesOf(thread, at.new, state.new.hides)
	}
	var waiting, ready []move
	for _, m := range moves {
		if !f.spend(1) {
			return
		}
		if strings.Contains(m.name, "*") {
			m.name = f.fresh(at, m.name)
		}
		if at.spells(m.name) || at.leavesRegion(m.name) {
			waiting = append(waiting, m)
		} else {
			ready = append(ready, m)
		}
	}
	if f.globs.pending == nil {
		f.globs.pending = map[globState][]move{}
	}
	// One directory down the state may be the same, and the waiting moves free.
	f.globs.pending[state] = waiting
	for _, m := range ready {
		next := at.child(m.name)
		next.old = Cursor{region: at.old.region, guard: at.old.guard}
		f.arrive(next, m.to)
	}
}

// leavesRegion reports whether a name lies in a region that is a glob, which the walk visits.
func (at spot) leavesRegion(name string) bool {
	return slices.ContainsFunc([]*node{at.old.exact, at.new.exact}, func(n *node) bool {
		return n != nil && n.stars != nil && slices.ContainsFunc(n.stars.candidates(nil, name), func(i int) bool {
			return n.starred[i].region != nil && wildcard.Match(n.starred[i].pattern, name)
		})
	})
}

func (f *fileSearch) arrive(at spot, n *node) {
	for ; n != nil; n = n.deep {
		if strength(n.guard) > max(strength(at.old.guard), strength(at.new.guard)) {
			guarded := at
			guarded.old.guard = n.guard
			if f.judge(&guarded); f.after.classOf(at.new.region).hides {
				f.tryAnyProgram(guarded)
			}
		}
		f.follow(at, n)
	}
}

func (d *Decider) classOf(r *Region) regionClass {
	return regionClass{r.Backing, r.Rights, d.policy.Programs != nil && d.tree().IsBinFolder(r)}
}

// movesOf lists the moves from a state, less those that lead only to guards which
// the new policy has word for word.
func (f *fileSearch) movesOf(thread *node, c Cursor, hides bool) []move {
	var twin *node
	for _, state := range c.states {
		if state.loops == thread.loops && state.floating == thread.floating && state.spelling == thread.spelling {
			twin = state
		}
	}
	moves := f.rest(thread, twin)
	if hides {
		// In a bin directory a pattern shows only under the name of a listed program.
		for _, m := range moves {
			for _, name := range f.programs.names {
				if f.spend(1) && name != m.name && wildcard.Match(m.name, name) {
					moves = append(slices.Clip(moves), move{name, m.to})
				}
			}
		}
	}
	if thread.loops && len(moves) > 0 {
		moves = append(slices.Clip(moves), move{anyName, thread})
	}
	return moves
}

// rest lists the moves from n that lead to a guard which twin lacks.
func (f *fileSearch) rest(n, twin *node) []move {
	if moves, known := f.globs.rests[[2]*node{n, twin}]; known {
		return moves
	}
	var moves []move
	for _, name := range slices.Sorted(maps.Keys(n.named)) {
		if twin == nil || !f.covered(n.named[name], twin.named[name]) {
			moves = append(moves, move{name, n.named[name]})
		}
	}
	for _, s := range n.starred {
		if s.guards && (twin == nil || !f.covered(s.node, twin.starredBy(s.pattern))) {
			moves = append(moves, move{s.pattern, s.node})
		}
	}
	slices.SortStableFunc(moves, func(a, b move) int { return strings.Compare(a.name, b.name) })
	if f.globs.rests == nil {
		f.globs.rests = map[[2]*node][]move{}
	}
	if len(n.named)+len(n.starred) > 0 {
		f.globs.rests[[2]*node{n, twin}] = moves
	}
	return moves
}

func (f *fileSearch) covered(n, twin *node) bool {
	return n == nil || twin != nil && strength(twin.guard) >= strength(n.guard) && f.covered(n.deep, twin.deep) && len(f.rest(n, twin)) == 0
}

// statesOf names the states that a cursor is in off the spelt paths.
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
