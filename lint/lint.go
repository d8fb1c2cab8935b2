// Package lint says what a hostile workload could do under a policy, and finds the
// grants that make that worse than their author likely meant.
//
// It judges resolved access through [policy.Decider] on [policy.AssumedLayout],
// so it touches neither the machine nor the network, and answers alike everywhere.
// The text in a result quotes the policy as written: escape it before display.
package lint

import (
	"cmp"
	"slices"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// Subject is a policy to check.
type Subject struct {
	Policy *policy.Policy
	// File is the path that the policy was loaded from, with forward slashes.
	// Findings are placed relative to its directory.
	File string
	// Compiled says that File is a bundle's manifest. The sources are then out of
	// reach, so every finding is placed on the manifest.
	Compiled bool
	// Drifted names the artifacts of a bundle that its policy is not known to compile
	// to. A run applies the artifacts, so nothing is then said to be impossible, and a
	// comparison with a base or a boundary is undecided.
	Drifted []string
	// Base, if set, is the earlier state that access may not widen from.
	Base *Base
	// Boundary, if set, is the most that the policy may allow.
	Boundary *policy.Policy
}

// Base is a policy's state before a change.
type Base struct {
	// Policy is nil if the policy is new. All of its access is then a gain.
	Policy *policy.Policy
}

// Options adjusts [Check].
type Options struct {
	// Today decides which waivers have expired. The default is the date in UTC.
	Today time.Time
}

// Result is what [Check] says of one policy.
type Result struct {
	Name        string `json:"name"`
	File        string `json:"file"`
	Description string `json:"description,omitempty"`
	// Grade is the worst severity among the findings, waived or not.
	Grade Severity `json:"grade"`
	Radius
	Variables []policy.Variable `json:"variables,omitempty"`
	// Change is set if the subject has a base.
	Change *Change `json:"change,omitempty"`
	// Findings has the worst first.
	Findings []Finding `json:"-"`

	credentials concealer
}

// Conceal masks the credentials that the policy holds in the clear. The text of a
// result has been through it; lines quoted from the source should be too.
func (r *Result) Conceal(text string) string { return r.credentials.conceal(text) }

// Fails reports whether a finding of at least the given severity is not waived.
func (r *Result) Fails(threshold Severity) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return !f.Waived && f.Severity >= threshold })
}

// Check lints policies as one set, and returns a result for each, in order.
func Check(subjects []Subject, options Options) []Result {
	if options.Today.IsZero() {
		options.Today = time.Now().UTC()
	}
	set := newSet(subjects, options.Today.Format(time.DateOnly))
	results := make([]Result, len(subjects))
	onEveryCore(len(results), func(i int) { results[i] = set.members[i].result() })
	return results
}

func (r *reach) result() Result {
	p := r.policy
	result := Result{Name: p.Name, File: r.File, credentials: newConcealer(r.inlineSecrets())}
	result.Description = result.Conceal(p.Description)
	for _, v := range p.Variables {
		result.Variables = append(result.Variables, policy.Variable{Name: v.Name, Value: result.Conceal(v.Value)})
	}
	result.Change = r.change()
	result.Findings = r.findings()
	result.Radius = r.radius()
	slices.SortStableFunc(result.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	if len(result.Findings) > 0 {
		result.Grade = result.Findings[0].Severity
	}
	return result
}
