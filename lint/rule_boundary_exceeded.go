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

func checkBoundaryExceeded(r *reach) []fault {
	if r.Boundary == nil {
		return nil
	}
	excess := r.mindingDrift(policy.Exceeds(r.policy, r.Boundary, r.layout))
	newConcealer(r.inlineSecrets()).concealChanges(excess.Gained)
	faults := r.undecidedFaults(excess, "the boundary")
	for _, gain := range excess.Gained {
		f := gainFault(gain, fmt.Sprintf("it can %s, which boundary %q does not allow", gain.Text, r.Boundary.Name))
		f.final = true
		faults = append(faults, f)
	}
	return faults
}
