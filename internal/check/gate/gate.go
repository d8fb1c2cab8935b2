package gate

import (
	"io"
	"runtime/debug"

	"github.com/sbxc/sbxc/lint"
)

// Request is the arguments and flags of sbxc lint. An empty name means that the flag was not given.
type Request struct {
	Paths                  []string
	Vars                   map[string]string
	VarFiles               []string
	Base, Boundary, Config string
	// FailOn is nil if the flag was not given.
	FailOn *lint.Severity
	// Warnings receives the warnings about bundles.
	Warnings io.Writer
}

// Run checks the policies. A policy that does not load is part of the outcome, and not an error.
func Run(r Request) (*Outcome, error) {
	set, err := LoadLintSet(r.Warnings, r.Paths, r.Vars)
	if err != nil {
		return nil, err
	}
	if err := set.CompareWith(r.Base, r.Boundary, r.Vars); err != nil {
		return nil, err
	}
	// Most of what a large set allocates stays live, so frequent collections would free little.
	if len(set.Subjects) > 100 {
		debug.SetGCPercent(400)
	}
	o := &Outcome{Rules: lint.Rules(), Sources: set.Sources, Threshold: lint.High, Base: r.Base, Boundary: r.Boundary}
	if r.FailOn != nil {
		o.Threshold = *r.FailOn
	}
	for _, result := range lint.Check(set.Subjects, lint.Options{}) {
		wrapped := Result{Result: result}
		for _, f := range result.Findings {
			wrapped.Findings = append(wrapped.Findings, Finding{Finding: f})
		}
		o.Results = append(o.Results, wrapped)
	}
	return o, nil
}
