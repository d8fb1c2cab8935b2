package lint

import (
	"cmp"

	"github.com/sbxc/sbxc/policy"
)

// waivers indexes a policy's waivers, and records which of them have matched a finding.
type waivers struct {
	active map[waiverKey][]*policy.Waiver
	used   map[waiverKey]bool
	// dormant holds the access-widened waivers that have no effect in this check, because there is
	// no base or because the base already contains them.
	dormant map[*policy.Waiver]bool
}

type waiverKey struct{ rule, match string }

// keyOf normalises the match of a waiver to the form of a witness, so that "get https://A.example/"
// matches its finding.
func keyOf(w *policy.Waiver) waiverKey {
	if access, err := policy.ParseAccess(w.Match); err == nil && w.Rule != accessWidenedName {
		return waiverKey{w.Rule, access.String()}
	}
	return waiverKey{w.Rule, w.Match}
}

func (a *analysis) readWaivers() *waivers {
	merged := map[[2]string]bool{}
	if a.Base != nil && a.Base.Policy != nil {
		for _, w := range a.Base.Policy.Waivers {
			if w.Rule == accessWidenedName {
				merged[[2]string{w.Match, w.Reason}] = true
			}
		}
	}
	ws := &waivers{map[waiverKey][]*policy.Waiver{}, map[waiverKey]bool{}, map[*policy.Waiver]bool{}}
	for i := range a.policy.Waivers {
		switch w := &a.policy.Waivers[i]; {
		case w.Rule == accessWidenedName && w.Match == "":
		case w.Rule == accessWidenedName && (a.Base == nil || merged[[2]string{w.Match, w.Reason}]):
			ws.dormant[w] = true
		case a.set.terms.Problem(w) == "":
			ws.active[keyOf(w)] = append(ws.active[keyOf(w)], w)
		}
	}
	return ws
}

func (ws *waivers) apply(f *Finding) {
	for _, key := range []waiverKey{{f.Rule, f.Match}, {f.Rule, ""}} {
		if found := ws.active[key]; found != nil {
			ws.used[key] = true
			f.Waived, f.Reason = true, cmp.Or(f.Reason, found[0].Reason)
		}
	}
}
