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
		Summary:  "A waiver has expired or matches no finding.",
		Why:      "It can hide its rule's next finding from review, or suggest that a finding has been accepted when it has not.",
		Fix:      "Remove or renew the waiver.",
	},
	check: checkStaleWaiver,
}

func (a *analysis) whyStale(w *policy.Waiver) string {
	switch waivers := a.waivers(); {
	case waivers.dormant[w]:
		return ""
	case !slices.Contains(a.set.ruleNames, w.Rule):
		return "names a rule that does not exist"
	case w.Rule == "boundary-exceeded" || w.Rule == "stale-waiver":
		return "names a rule that cannot be waived"
	case w.Rule == accessWidenedName && w.Match == "":
		return "needs a match that names the gain"
	case a.expired(w):
		return "expired on " + w.Expires
	case w.Reason == "" || w.Reason == placeholderReason:
		return "gives no reason"
	// A flow to another policy cannot be detected when this policy is checked alone.
	case waivers.used[keyOf(w)], w.Rule == "cross-sandbox-flow" && len(a.set.members) == 1:
		return ""
	}
	return "matches no finding"
}

func checkStaleWaiver(a *analysis) []violation {
	var violations []violation
	for i := range a.policy.Waivers {
		w := &a.policy.Waivers[i]
		if why := a.whyStale(w); why != "" {
			c := cause{fmt.Sprintf("waive %q", w.Rule), w.Origin}
			violations = append(violations, violation{cause: c, message: c.entry + " " + why, unwaivable: true})
		}
	}
	return violations
}
