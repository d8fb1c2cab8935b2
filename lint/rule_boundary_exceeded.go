package lint

import (
	"fmt"
)

const boundaryExceededName = "boundary-exceeded"

var boundaryExceeded = rule{
	Rule: Rule{
		Name:     boundaryExceededName,
		Severity: Critical,
		Summary:  "The policy allows something that the boundary does not.",
		Why:      "The boundary is the upper limit for every policy, so this finding cannot be waived.",
		Fix:      "Narrow the policy, or ask the boundary's owners to widen it in a separate change.",
	},
	check: checkBoundaryExceeded,
}

func checkBoundaryExceeded(a *analysis) []violation {
	if a.Boundary == nil {
		return nil
	}
	excess := a.Exceeds(a.set.boundaries[a.Boundary])
	if !a.DriftWithinBoundary {
		excess = a.undecidedIfDrifted(excess)
	}
	newRedactor(a.inlineSecrets()).redactChanges(excess.Gained)
	violations := a.undecidedViolations(excess, "the boundary")
	for _, gain := range excess.Gained {
		v := gainViolation(gain, fmt.Sprintf("the workload can %s, which boundary %q does not allow", gain.Text, a.Boundary.Name))
		v.unwaivable = true
		violations = append(violations, v)
	}
	return violations
}
