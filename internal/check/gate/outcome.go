// Package gate is the CI gate. It loads what sbxc lint names, with the configuration, the base
// revision and the boundary, runs package lint, and gives each cause of a change one finding.
package gate

import (
	"slices"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// Outcome is one run of the CI gate. Its text quotes policies as written, so escape it for display.
type Outcome struct {
	// Results has one entry for each policy, or several if environments give it different variables.
	Results []Result
	// Shared lists the findings that belong to no single policy: those at a shared parent, and those
	// about the configuration and the lock file.
	Shared []Finding
	// Errors lists the problems of the files that did not load. They make the exit status 2.
	Errors []LoadError
	// Deleted lists the policies of the base revision that are gone, or have left the directories that are checked.
	Deleted []PolicyRef
	// Templates lists the files that lack a variable's value, and are checked through the policies that extend them.
	Templates []string
	// Rules describes every rule that a finding can name, including the configuration's checks.
	Rules []lint.Rule
	// Sources holds the text of each file that a finding or an error names.
	Sources map[string][]byte
	// Variants has each policy under each set of values, also those that have no result of their own.
	Variants []Variant
	// Threshold is the lowest severity that fails.
	Threshold lint.Severity
	// Base, Boundary and Config name what the policies were checked against, if anything.
	Base, Boundary, Config string
	// BoundaryPolicy and ConfigText are what Boundary and Config name.
	BoundaryPolicy *policy.Policy
	ConfigText     []byte
}

// Failed reports whether a file did not load, or a finding fails the check.
func (o *Outcome) Failed() bool {
	return len(o.Errors) > 0 || slices.ContainsFunc(o.Shared, o.Fails) ||
		slices.ContainsFunc(o.Results, func(result Result) bool { return slices.ContainsFunc(result.Findings, o.Fails) })
}

// Fails reports whether a finding fails the check. If the threshold is none, no finding does.
func (o *Outcome) Fails(f Finding) bool {
	return o.Threshold != lint.None && !f.Waived && f.Severity >= o.Threshold
}

// PolicyRef names a policy. File is relative to the working directory.
type PolicyRef struct {
	File string `json:"file"`
	Name string `json:"name"`
}

// Variant is a policy with one set of values.
type Variant struct {
	PolicyRef
	// Environment is the first that gives those values.
	Environment string
	Policy      *policy.Policy
}

// Result is lint's report on one policy.
type Result struct {
	lint.Result
	// Environments names the configuration's environments that the result is for.
	Environments []string `json:"environments,omitempty"`
	// RenamedFrom is the policy in the base revision that this one was compared with, if that had another name or file.
	RenamedFrom *PolicyRef `json:"renamed_from,omitempty"`
	// Findings replaces those of the embedded result. It is sorted by severity, highest first.
	Findings []Finding `json:"-"`
}

// Finding is one problem. Policy is empty for a finding about the configuration or the lock file.
type Finding struct {
	lint.Finding
	// Environments names the environments under which the problem occurs. It is empty if it occurs under all.
	Environments []string `json:"environments,omitempty"`
	// Gains lists all that the finding stands for, if one cause has several effects.
	Gains []Gain `json:"gains,omitempty"`
}

// Gain is one thing that one policy newly allows.
type Gain struct {
	PolicyRef
	// Text is a phrase that follows the policy's name, such as "can now read ./reports".
	Text    string `json:"text"`
	Witness string `json:"witness,omitempty"`
	// Preset is set if the gain comes from a preset. Reports for people show a preset's gains as one line.
	Preset       string   `json:"preset,omitempty"`
	Environments []string `json:"environments,omitempty"`
}

// LoadError is one reason that a file did not load. Line and Column are 1 if the problem has no position.
type LoadError struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
	// Err is what the command prints on standard error, in every format. Errors that share one have it only on the first.
	Err error `json:"-"`
}
