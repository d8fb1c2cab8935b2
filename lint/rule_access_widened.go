package lint

import (
	"cmp"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var accessWidened = rule{
	Rule: Rule{
		Name:     "access-widened",
		Severity: High,
		Summary:  "Allows something that it did not in the base revision.",
		Why:      "A widening is easy to miss in a diff of the text: it may sit in a parent file, a removed deny or a default.",
		Fix:      "Undo the change, or accept it with the waiver that the finding prints.",
	},
	check: checkAccessWidened,
}

// widenedName spares the waivers a reference to the rule that consults them.
const widenedName = "access-widened"

// Change is how a policy differs from its base.
type Change struct {
	// New says that the base has no such policy, so it is held against an empty one.
	New     bool           `json:"new,omitempty"`
	Verdict policy.Verdict `json:"verdict"`
	policy.Comparison
}

func (r *reach) compareWithBase() *Change {
	if r.Base == nil {
		return nil
	}
	change := &Change{New: r.Base.Policy == nil}
	base := cmp.Or(r.Base.Policy, &policy.Policy{Isolation: policy.Process})
	change.Comparison = r.mindingDrift(policy.Compare(base, r.policy, r.layout))
	change.Verdict = change.Comparison.Verdict()
	credentials := newConcealer(slices.Concat(r.inlineSecrets(), findInlineSecrets(base)))
	credentials.concealChanges(change.Gained)
	credentials.concealChanges(change.Lost)
	return change
}

func (r *reach) mindingDrift(c policy.Comparison) policy.Comparison {
	if len(r.Drifted) > 0 {
		c.Undecided = append(c.Undecided, r.drift())
	}
	return c
}

func gainFault(gain policy.Change, message string) fault {
	return fault{cause: cause{gain.Text, gain.Origin}, message: message, shown: gain.Witness, match: gain.Text}
}

// undecidedFaults fail the gate, since nobody can say what a waiver would accept.
func (r *reach) undecidedFaults(c policy.Comparison, against string) []fault {
	var faults []fault
	for _, why := range c.Undecided {
		fix := "Simplify the rules that overlap."
		if why == r.drift() {
			fix = "Compile the bundle again, and check it with that same build of sbxc; or check its source instead."
		}
		faults = append(faults, fault{
			cause: cause{entry: why}, final: true,
			message: "it cannot be compared with " + against + ": " + why, fix: fix,
		})
	}
	return faults
}

func checkAccessWidened(r *reach) []fault {
	change := r.change()
	if change == nil {
		return nil
	}
	faults := r.undecidedFaults(change.Comparison, "the base")
	for _, gain := range change.Gained {
		f := gainFault(gain, "it can now "+gain.Text)
		f.waiver, f.fix = waiveBlock(widenedName, gain.Text), "Undo the change, or accept it with this waiver and a reason."
		faults = append(faults, f)
	}
	return faults
}
