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
		Summary:  "A waiver has expired, breaks the configuration's rules for waivers, or matches no finding.",
		Why:      "It can hide its rule's next finding from review, or suggest that a finding has been accepted when it has not.",
		Fix:      "Remove or renew the waiver.",
	},
	check: checkStaleWaiver,
}

func (a *analysis) whyStale(w *policy.Waiver) string {
	severity, set := a.set.config.severityOf(w.Rule)
	problem := a.set.terms.Problem(w)
	switch waivers := a.waivers(); {
	case waivers.dormant[w], set && severity == None:
		return ""
	case !slices.ContainsFunc(a.set.rules, func(r *rule) bool { return r.Name == w.Rule }):
		return "names a rule that does not exist"
	case w.Rule == boundaryExceededName || w.Rule == "stale-waiver":
		return "names a rule that cannot be waived"
	case w.Rule == accessWidenedName && w.Match == "":
		return "needs a match that names the gain"
	case problem != "":
		return problem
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
