package lint

import (
	"cmp"
	"path"

	"github.com/sbxc/sbxc/policy"
)

// Finding is one thing that a rule objects to.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Policy   string   `json:"policy"`
	Message  string   `json:"message"`
	// Witness is an access that shows the fault, in the access notation. A fault in
	// what is no access, such as a quota, has none.
	Witness string `json:"witness"`
	// Match is what the match of a waiver must say to name this finding alone.
	Match string `json:"match"`
	Fix   string `json:"fix"`
	// Waiver is a waive block that accepts a gain, ready to paste.
	Waiver string `json:"waiver,omitempty"`
	Waived bool   `json:"waived"`
	// Reason is the reason that the waiver gives.
	Reason string `json:"reason,omitempty"`

	// File, Line and Column place the entry that the author can change: for what a
	// preset grants, the extends that names it. Columns count grapheme clusters.
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Preset is the preset that holds the entry, if one does.
	Preset string `json:"preset,omitempty"`
}

// cause is the entry of a policy that brings a finding about.
type cause struct {
	entry  string
	origin policy.Origin
}

func causeOf(d policy.Decision) cause { return cause{d.Rule, d.Origin} }

// fault is what a rule reports, before it is placed and held against the waivers.
type fault struct {
	cause
	message string
	witness policy.Access
	// shown stands for a witness that comes as text.
	shown string
	// match names the fault to a waiver, where the witness does not.
	match  string
	fix    string
	waiver string
	// final faults cannot be waived.
	final bool
}

func (r *reach) finding(rule *rule, f fault) Finding {
	finding := Finding{
		Rule: rule.Name, Severity: rule.Severity, Policy: r.policy.Name,
		Message: f.message, Fix: cmp.Or(f.fix, rule.Fix), Waiver: f.waiver, Witness: f.shown,
		File: r.File, Line: 1, Column: 1,
	}
	if f.witness.Verb != "" {
		finding.Witness = f.witness.String()
	}
	finding.Match = cmp.Or(f.match, finding.Witness, f.entry)
	if f.origin.FromPreset() {
		finding.Preset = f.origin.File
	}
	if at := cmp.Or(f.origin.Editable(), r.policy.Origin.Position); at.File != "" && !r.Compiled {
		finding.File, finding.Line, finding.Column = path.Join(path.Dir(r.File), at.File), max(at.Line, 1), max(at.Column, 1)
	}
	return finding
}

// findings runs every rule. Within a family, the first rule to blame an entry
// speaks for the rest.
func (r *reach) findings() []Finding {
	type blame struct {
		family family
		cause
	}
	blamed := map[blame]bool{}
	var findings []Finding
	for _, rule := range rules() {
		for _, f := range rule.check(r) {
			finding := r.finding(rule, f)
			if !f.final {
				r.waivers().apply(&finding)
			}
			if rule.family != alone {
				key := blame{rule.family, f.cause}
				if blamed[key] {
					continue
				}
				blamed[key] = true
			}
			r.worst[f.origin] = max(r.worst[f.origin], rule.Severity)
			findings = append(findings, finding)
		}
	}
	return findings
}
