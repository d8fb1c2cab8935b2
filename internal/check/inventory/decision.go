package inventory

import (
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// Decision is a policy's answer to one access, with the rule that decided.
type Decision struct {
	Effect policy.Effect `json:"effect"`
	// Private says that the path is the sandbox's own, so the host's file of that name is out of reach.
	Private bool `json:"private"`
	Source
}

// Decide decides an access on the layout that lint assumes.
func Decide(subject lint.Subject, access policy.Access) Decision {
	decision := subject.Policy.Decider(policy.AssumedLayout()).Decide(access)
	return Decision{decision.Effect, decision.Private, newDescriber(subject).source(decision.Rule, decision.Origin)}
}
