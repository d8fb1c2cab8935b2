package lint

import (
	"cmp"
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// exposure is the part of a path table that one policy entry makes accessible.
type exposure struct {
	cause
	witness policy.Access
	// descriptions names the exposed rows, starting with that of the witness.
	descriptions []string
	// insideWiderGrant reports that the witness is in the home directory or the workspace, and is
	// exposed only as part of a wider grant. A preset would guard it.
	insideWiderGrant bool
}

// scanResult records which paths of a table a policy exposes.
type scanResult struct {
	*listFormatter
	exposures []exposure
	// guarded collects the paths that are inside a grant but denied by a guard.
	guarded exposure
}

type scanKey struct {
	table *pathTable
	verb  policy.Verb
}

// scan decides an access to every path of the table that overlaps a grant. Results are cached.
func (a *analysis) scan(table *pathTable, verb policy.Verb) *scanResult {
	key := scanKey{table, verb}
	if a.scans[key] != nil {
		return a.scans[key]
	}
	right := rightFor(verb)
	s, index := &scanResult{listFormatter: &a.listFormatter}, map[cause]int{}
	for i := range a.grants {
		if !a.grants[i].Rights.Has(right) {
			continue
		}
		overlaps := table.overlapsWith(&a.grants[i])
		builtIn := len(overlaps)
		if table == &credentialStores {
			overlaps = append(overlaps, a.set.sensitivePaths.overlapsWith(&a.grants[i])...)
		}
		for n, o := range overlaps {
			access, decision := a.probe(verb, o)
			if decision.Guarded {
				s.guarded.add(access, o)
			} else if decision.ReachesHost() && (table != &credentialStores || n >= builtIn || !a.isPublicDotenv(access.Path)) {
				c := a.grantOf(access, decision)
				if _, known := index[c]; !known {
					index[c] = len(s.exposures)
					presetCovers := o.anchor != "**" && n < builtIn && (o.base == a.layout.Home || o.base == a.layout.Workspace)
					s.exposures = append(s.exposures, exposure{cause: c, insideWiderGrant: presetCovers && len(o.rest) < len(o.names)})
				}
				s.exposures[index[c]].add(access, o)
			}
		}
	}
	a.scans[key] = s
	return s
}

// overlap is a row of a table together with a granted path that overlaps it.
type overlap struct {
	*pathPattern
	*anchoredPath
}

func (t *pathTable) overlapsWith(g *hostGrant) []overlap {
	var found []overlap
	for i := range g.anchored {
		v := &g.anchored[i]
		for _, patterns := range t.candidates(v) {
			for j := range patterns {
				p := &patterns[j]
				part := len(v.rest) > len(p.names)
				if p.overlaps(v) && (!part || !t.wholeOnly) && (len(v.rest) < len(p.names) || !t.isHarmless(g.abs)) {
					found = append(found, overlap{p, v})
				}
			}
		}
	}
	slices.SortStableFunc(found, func(a, b overlap) int { return a.order - b.order })
	return found
}

// probe decides an access to the row's typical file. A guard may deny only that one file, so if it
// is denied, probe also tries a name that no guard mentions, and the names of except entries.
func (a *analysis) probe(verb policy.Verb, o overlap) (policy.Access, policy.Decision) {
	likely := o.examplePath(o.anchoredPath, cmp.Or(o.Example, exampleName))
	access, decision := a.decideProbe(verb, likely)
	if decision.ReachesHost() {
		return access, decision
	}
	if !o.hasFreeName(o.anchoredPath) {
		return access, decision
	}
	tried := map[string]bool{likely: true}
	for _, name := range a.probeNames() {
		abs := o.examplePath(o.anchoredPath, name)
		if tried[abs] {
			continue
		}
		tried[abs] = true
		if other, second := a.decideProbe(verb, abs); second.ReachesHost() {
			return other, second
		}
	}
	return access, decision
}

// decideProbe is like decidePath, but gives no reason for a write that a guard denies, as most probes are.
func (a *analysis) decideProbe(verb policy.Verb, abs string) (policy.Access, policy.Decision) {
	if verb == policy.Write && a.Tree().At(a.layout.Resolve(policy.Path(abs))).Guard() != nil {
		return policy.Access{}, policy.Decision{Effect: policy.Deny}
	}
	return a.decidePath(verb, abs)
}

// maxProbedExcepts keeps the time of a scan linear in the size of a policy.
const maxProbedExcepts = 32

func (a *analysis) listProbeNames() []string {
	names := []string{unguardedName(a.guards)}
	for _, except := range a.excepts[:min(len(a.excepts), maxProbedExcepts)] {
		names = append(names, path.Base(a.guardExample(except, "/")))
	}
	return names
}

func (e *exposure) add(access policy.Access, o overlap) {
	if e.descriptions == nil {
		e.witness = access
	}
	if !slices.Contains(e.descriptions, o.Holds) {
		e.descriptions = append(e.descriptions, o.Holds)
	}
}

// violations returns one violation for each exposure, with the message "ENTRY PHRASE DESCRIPTIONS".
func (s *scanResult) violations(phrase string) []violation {
	var violations []violation
	for _, e := range s.exposures {
		violations = append(violations, violation{cause: e.cause, witness: e.witness, message: e.entry + " " + phrase + " " + s.joinAnd(e.descriptions, 3)})
	}
	return violations
}

func (s *scanResult) descriptions() []string {
	var descriptions []string
	for _, e := range s.exposures {
		descriptions = append(descriptions, e.descriptions...)
	}
	return distinct(descriptions, func(description string) string { return description })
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
