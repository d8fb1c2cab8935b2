package lint

import (
	"cmp"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// exposure is what one entry of the policy lays open among the places of a table.
type exposure struct {
	cause
	witness policy.Access
	// whats describes the places, the witness's first.
	whats []string
	// incidental says that the witness lies in the home directory or the workspace, inside
	// a wider grant, where a preset would guard it.
	incidental bool
}

// survey is how a policy stands to the places of a table.
type survey struct {
	exposures []exposure
	// guarded gathers the places that lie in a grant and are kept by a guard.
	guarded exposure
}

type surveyKey struct {
	table *places
	verb  policy.Verb
}

// survey tries an access on every place that a grant lies above, at or beneath.
func (r *reach) survey(table *places, verb policy.Verb) *survey {
	key := surveyKey{table, verb}
	if r.surveys[key] != nil {
		return r.surveys[key]
	}
	right := rightFor(verb)
	s, index := &survey{}, map[cause]int{}
	for i := range r.grants {
		if !r.grants[i].Rights.Has(right) {
			continue
		}
		for _, m := range table.meetings(&r.grants[i]) {
			access, decision := r.probe(verb, m)
			if decision.Guarded {
				s.guarded.note(access, m)
			} else if decision.ReachesHost() {
				c := causeOf(decision)
				if _, known := index[c]; !known {
					index[c] = len(s.exposures)
					usual := m.base == r.layout.Home || m.base == r.layout.Workspace
					s.exposures = append(s.exposures, exposure{cause: c, incidental: usual && len(m.rest) < len(m.names)})
				}
				s.exposures[index[c]].note(access, m)
			}
		}
	}
	r.surveys[key] = s
	return s
}

type meeting struct {
	pattern
	view
}

func (t *places) meetings(g *hostGrant) []meeting {
	var found []meeting
	for _, v := range g.views {
		for _, p := range t.patterns(v.anchor) {
			part := len(v.rest) > len(p.names)
			if p.meets(v) && (!part || !t.whole) && (len(v.rest) < len(p.names) || !t.spares(g.abs)) {
				found = append(found, meeting{p, v})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b meeting) int { return a.order - b.order })
	return found
}

// probe tries the likely file of a place, and then, since a guard may name just that
// one, a name that no guard spells.
func (r *reach) probe(verb policy.Verb, m meeting) (policy.Access, policy.Decision) {
	likely := m.specimen(m.view, cmp.Or(m.like, anyName))
	access, decision := r.try(verb, likely)
	if decision.ReachesHost() {
		return access, decision
	}
	if fresh := m.specimen(m.view, r.freshName()); fresh != likely {
		if other, second := r.try(verb, fresh); second.ReachesHost() {
			return other, second
		}
	}
	return access, decision
}

func (e *exposure) note(access policy.Access, m meeting) {
	if e.whats == nil {
		e.witness = access
	}
	if !slices.Contains(e.whats, m.what) {
		e.whats = append(e.whats, m.what)
	}
}

// faults words each exposure as "ENTRY VERBS PLACES".
func (s *survey) faults(verbs string) []fault {
	var faults []fault
	for _, e := range s.exposures {
		faults = append(faults, fault{cause: e.cause, witness: e.witness, message: e.entry + " " + verbs + " " + some(e.whats, 3)})
	}
	return faults
}

func (s *survey) whats() []string {
	var whats []string
	for _, e := range s.exposures {
		whats = append(whats, e.whats...)
	}
	return describe(whats, func(what string) string { return what })
}

func rightFor(verb policy.Verb) policy.Rights {
	switch verb {
	case policy.Write:
		return policy.MayWrite
	case policy.ConnectUnix:
		return policy.MayConnect
	}
	return policy.MayRead
}
