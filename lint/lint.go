// Package lint reports what a hostile workload could do under a policy (its blast radius), and
// finds the grants that are more dangerous than their author probably intended.
//
// It evaluates accesses with a [policy.Decider] on [policy.AssumedLayout], so it uses neither the
// file system nor the network, and returns the same result on every machine. The text in a result
// quotes the policy as written, so escape it before you display it.
package lint

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/policy"
)

// Subject is a policy to check.
type Subject struct {
	Policy *policy.Policy
	// File is the path that the policy was loaded from, with forward slashes. The files that
	// findings name are joined to its directory.
	File string
	// Compiled reports that File is a bundle's manifest. The source files are not available then,
	// so every finding points at the manifest.
	Compiled bool
	// Drifted names the artifacts of a bundle that differ from what its policy compiles to, or that
	// could not be checked. A run enforces the artifacts and not the policy, so if there are any,
	// the result lists no denials, and a comparison with a base or a boundary is undecided.
	Drifted []string
	// DriftWithinBoundary says that the caller has checked the Drifted artifacts against Boundary,
	// so that the comparison with it is decided by the policy alone.
	DriftWithinBoundary bool
	// Base, if set, is an earlier revision of the policy. Every access that the policy allows and
	// the base did not is a finding.
	Base *Base
	// Boundary, if set, is an upper limit. Every access that the policy allows and the boundary
	// does not is a finding.
	Boundary *policy.Policy
}

// Base is a policy as it was before a change.
type Base struct {
	// Policy is nil if the policy is new. All of its access is then a gain.
	Policy *policy.Policy
}

// Options adjusts [Check].
type Options struct {
	// Today decides which waivers have expired. The default is the date in UTC.
	Today time.Time
	// Config may be nil.
	Config *Config
}

// Result is the report of [Check] on one policy.
type Result struct {
	Name        string            `json:"name"`
	File        string            `json:"file"`
	Description string            `json:"description,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	// Grade is the highest severity among the findings, including waived ones. It is [None] if
	// there are no findings.
	Grade Severity `json:"grade"`
	Radius
	Variables []policy.Variable `json:"variables,omitempty"`
	// Change is set if the subject has a base.
	Change *Change `json:"change,omitempty"`
	// Findings is sorted by severity, highest first.
	Findings []Finding `json:"-"`

	redactor redactor
	folds    map[string]string
}

// Conceal replaces each credential that is written in the policy with asterisks. The text of the
// result is already redacted. Call Conceal on any line that you quote from the source.
func (r *Result) Conceal(text string) string { return r.redactor.redact(text) }

// Fails reports whether there is a finding of at least the given severity that is not waived.
func (r *Result) Fails(threshold Severity) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return !f.Waived && f.Severity >= threshold })
}

// Check lints the subjects and returns one result for each, in the same order. Subjects that are
// checked in one call are also checked against each other, for example for one that writes what
// another executes.
func Check(subjects []Subject, options Options) []Result {
	if options.Today.IsZero() {
		options.Today = time.Now().UTC()
	}
	set := newPolicySet(subjects, options.Today, cmp.Or(options.Config, &Config{}))
	results := make([]Result, len(subjects))
	parallel.For(len(results), func(i int) { results[i] = set.members[i].result() })
	return results
}

func (a *analysis) result() Result {
	p := a.policy
	result := Result{Name: p.Name, File: a.File, redactor: newRedactor(a.inlineSecrets())}
	result.Description = result.Conceal(p.Description)
	result.Labels = maps.Clone(p.Labels)
	for name, value := range result.Labels {
		result.Labels[name] = result.Conceal(value)
	}
	for _, v := range p.Variables {
		result.Variables = append(result.Variables, policy.Variable{Name: v.Name, Value: result.Conceal(v.Value)})
	}
	result.Change = a.change()
	result.Findings = a.findings()
	result.Radius = a.radius(result.Findings)
	result.folds = a.folds
	slices.SortStableFunc(result.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	if len(result.Findings) > 0 {
		result.Grade = result.Findings[0].Severity
	}
	return result
}
