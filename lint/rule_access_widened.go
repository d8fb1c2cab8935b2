package lint

import (
	"cmp"
	"slices"

	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/policy"
)

var accessWidened = rule{
	Rule: Rule{
		Name:     "access-widened",
		Severity: High,
		Summary:  "The policy allows something that it did not in the base revision.",
		Why:      "This is easy to miss in a text diff, because it can come from a parent file, a removed deny or a changed default.",
		Fix:      "Undo the change, or accept it with the waiver that the finding prints.",
	},
	check: checkAccessWidened,
}

// accessWidenedName is a constant because the waiver code needs the name, and referring to the rule
// there would be an initialisation cycle.
const accessWidenedName = waiving.AccessWidened

// Change is how a policy differs from its base.
type Change struct {
	// New reports that the policy does not exist in the base, so it is compared with an empty
	// policy.
	New     bool           `json:"new,omitempty"`
	Verdict policy.Verdict `json:"verdict"`
	policy.Comparison
}

// CheckChange returns the access-widened findings of a subject, without applying waivers. It is much faster than [Check].
func CheckChange(subject Subject) []Finding {
	a := &analysis{Subject: subject, policy: subject.Policy, layout: policy.AssumedLayout(), set: &policySet{config: &Config{}}}
	a.inlineSecrets = func() []inlineCredential { return findInlineSecrets(a.policy) }
	a.change = a.compareWithBase
	var findings []Finding
	for _, v := range checkAccessWidened(a) {
		findings = append(findings, a.finding(&accessWidened, v))
	}
	return findings
}

func (a *analysis) compareWithBase() *Change {
	if a.Base == nil {
		return nil
	}
	change := &Change{New: a.Base.Policy == nil}
	base := cmp.Or(a.Base.Policy, &policy.Policy{Isolation: policy.Process})
	change.Comparison = a.undecidedIfDrifted(policy.Compare(base, a.policy, a.layout))
	change.Verdict = change.Comparison.Verdict()
	redactor := newRedactor(slices.Concat(a.inlineSecrets(), findInlineSecrets(base)))
	redactor.redactChanges(change.Gained)
	redactor.redactChanges(change.Lost)
	return change
}

func (a *analysis) undecidedIfDrifted(c policy.Comparison) policy.Comparison {
	if len(a.Drifted) > 0 {
		c.Undecided = append(c.Undecided, a.driftReason())
	}
	return c
}

func gainViolation(gain policy.Change, message string) violation {
	return violation{cause: cause{gain.Text, gain.Origin}, message: message, witnessText: gain.Witness, match: gain.Text}
}

// undecidedViolations reports the parts of a comparison that could not be decided. They cannot be
// waived, because it is unknown what a waiver would accept.
func (a *analysis) undecidedViolations(c policy.Comparison, against string) []violation {
	var violations []violation
	for _, why := range c.Undecided {
		fix := "Simplify the rules that overlap."
		if why == a.driftReason() {
			fix = "Recompile the bundle and check it with the same build of sbxc, or lint its source file instead."
		}
		violations = append(violations, violation{
			cause: cause{entry: why}, unwaivable: true,
			message: "the policy cannot be compared with " + against + ": " + why, fix: fix,
		})
	}
	return violations
}

func checkAccessWidened(a *analysis) []violation {
	change := a.change()
	if change == nil {
		return nil
	}
	violations := a.undecidedViolations(change.Comparison, "the base")
	var waivable []violation
	for _, gain := range change.Gained {
		waivable = append(waivable, gainViolation(gain, "the workload can now "+gain.Text))
	}
	for _, v := range append(waivable, a.weakenings()...) {
		v.waiver, v.fix = waiving.Block(accessWidenedName, v.match), "Undo the change, or add this waiver and fill in the reason."
		violations = append(violations, v)
	}
	return violations
}
