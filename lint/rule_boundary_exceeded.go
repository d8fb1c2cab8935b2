package lint

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
)

var boundaryExceeded = rule{
	Rule: Rule{
		Name:     "boundary-exceeded",
		Severity: Critical,
		Summary:  "Allows something that the boundary does not.",
		Why:      "The boundary is the most that any policy may do, so this finding cannot be waived.",
		Fix:      "Narrow the policy, or ask the owners of the boundary to raise it in a change of its own.",
	},
	check: checkBoundaryExceeded,
}

func checkBoundaryExceeded(a *analysis) []violation {
	if a.Boundary == nil {
		return nil
	}
	excess := a.undecidedIfDrifted(policy.Exceeds(a.policy, a.Boundary, a.layout))
	newRedactor(a.inlineSecrets()).redactChanges(excess.Gained)
	violations := a.undecidedViolations(excess, "the boundary")
	for _, gain := range excess.Gained {
		v := gainViolation(gain, fmt.Sprintf("the workload can %s, which boundary %q does not allow", gain.Text, a.Boundary.Name))
		v.unwaivable = true
		violations = append(violations, v)
	}
	return violations
}
