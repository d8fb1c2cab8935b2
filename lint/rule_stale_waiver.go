package lint

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var staleWaiver = rule{
	Rule: Rule{
		Name:     "stale-waiver",
		Severity: Low,
		Summary:  "Has a waiver that has expired or waives nothing.",
		Why:      "It hides the next finding of its rule from review, or gives the impression that one was accepted.",
		Fix:      "Remove the waiver, or renew it.",
	},
	check: checkStaleWaiver,
}

func (r *reach) whyStale(w *policy.Waiver) string {
	switch all := r.waivers(); {
	case all.inert[w]:
		return ""
	case !slices.Contains(r.set.ruleNames, w.Rule):
		return "names no rule"
	case w.Rule == "boundary-exceeded" || w.Rule == "stale-waiver":
		return "names a rule that cannot be waived"
	case w.Rule == widenedName && w.Match == "":
		return "has no match, and a gain is accepted only by name"
	case r.expired(w):
		return "expired on " + w.Expires
	case w.Reason == "" || w.Reason == unwrittenReason:
		return "gives no reason"
	// What flows to another policy cannot be seen while this one is checked alone.
	case all.used[keyOf(w)], w.Rule == "cross-sandbox-flow" && len(r.set.members) == 1:
		return ""
	}
	return "matches no finding"
}

func checkStaleWaiver(r *reach) []fault {
	var faults []fault
	for i := range r.policy.Waivers {
		w := &r.policy.Waivers[i]
		if why := r.whyStale(w); why != "" {
			c := cause{fmt.Sprintf("waive %q", w.Rule), w.Origin}
			faults = append(faults, fault{cause: c, message: c.entry + " " + why, final: true})
		}
	}
	return faults
}
