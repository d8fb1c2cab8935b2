package lint

import (
	"cmp"
	"path"

	"github.com/sbxc/sbxc/policy"
)

// Finding is one problem that a rule reports in a policy.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Policy   string   `json:"policy"`
	Message  string   `json:"message"`
	// Witness is an example access that demonstrates the problem, in the notation of
	// [policy.ParseAccess]. It is empty if the problem is not about an access, such as an unlimited
	// quota.
	Witness string `json:"witness"`
	// Match is the value that a waiver's match attribute needs in order to accept only this
	// finding.
	Match string `json:"match"`
	Fix   string `json:"fix"`
	// Waiver is a waive block that accepts an access-widened finding, ready to paste.
	Waiver string `json:"waiver,omitempty"`
	Waived bool   `json:"waived"`
	// Reason is the reason stated in the waiver, if the finding is waived.
	Reason string `json:"reason,omitempty"`

	// File, Line and Column locate the entry that the author can change. For a grant from a preset,
	// that is the extends entry that names the preset. Columns count grapheme clusters.
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Preset is the preset that contains the entry, if any.
	Preset string `json:"preset,omitempty"`
}

// cause is the policy entry that is responsible for a finding.
type cause struct {
	// entry names the entry in messages. It is also the Match of a finding that has no witness, so
	// rewording it breaks stored waivers.
	entry  string
	origin policy.Origin
}

func causeOf(d policy.Decision) cause { return cause{d.Rule, d.Origin} }

// violation is what a rule reports. It becomes a Finding once it has a source position and has been
// checked against the waivers.
type violation struct {
	cause
	message string
	witness policy.Access
	// witnessText replaces witness when the witness is available only as text.
	witnessText string
	// match overrides the finding's Match, which is otherwise the witness or the entry.
	match  string
	fix    string
	waiver string
	// severity raises that of the rule. The finding keeps its name and Match, and so its waivers.
	severity Severity
	// unwaivable is set if no waiver can accept the violation.
	unwaivable bool
}

func (a *analysis) finding(rule *rule, v violation) Finding {
	finding := Finding{
		Rule: rule.Name, Severity: max(rule.Severity, v.severity), Policy: a.policy.Name,
		Message: v.message, Fix: cmp.Or(v.fix, rule.Fix), Waiver: v.waiver, Witness: v.witnessText,
		File: a.File, Line: 1, Column: 1,
	}
	if severity, set := a.set.config.severityOf(rule.Name); set && severity < rule.Severity {
		finding.Severity = severity
	} else if set {
		finding.Severity = max(finding.Severity, severity)
	}
	if v.witness.Verb != "" {
		finding.Witness = v.witness.String()
	}
	finding.Match = cmp.Or(v.match, finding.Witness, v.entry)
	if v.origin.FromPreset() {
		finding.Preset = v.origin.File
	}
	if at := cmp.Or(v.origin.Editable(), a.policy.Origin.Position); at.File != "" && !a.Compiled {
		finding.File, finding.Line, finding.Column = a.fileOf(at), max(at.Line, 1), max(at.Column, 1)
	}
	return finding
}

// fileOf returns the file of a position, as findings name it.
func (a *analysis) fileOf(at policy.Position) string { return path.Join(path.Dir(a.File), at.File) }

// findings runs every rule. If several rules of one family report the same entry, only the first
// finding is kept, unless the configuration has made a later one more severe than it.
func (a *analysis) findings() []Finding {
	type reportKey struct {
		family family
		cause
	}
	reported := map[reportKey]Finding{}
	var findings []Finding
	for _, rule := range a.set.rules {
		for _, v := range rule.check(a) {
			finding := a.finding(rule, v)
			if !v.unwaivable {
				a.waivers().apply(&finding)
			}
			if rule.family != noFamily {
				key := reportKey{rule.family, v.cause}
				if first, known := reported[key]; known && !a.outranks(finding, first) {
					continue
				}
				reported[key] = finding
			}
			a.worstSeverity[v.origin] = max(a.worstSeverity[v.origin], finding.Severity)
			findings = append(findings, finding)
		}
	}
	return findings
}

func (a *analysis) outranks(later, first Finding) bool {
	_, laterSet := a.set.config.severityOf(later.Rule)
	_, firstSet := a.set.config.severityOf(first.Rule)
	return later.Severity > first.Severity && (laterSet || firstSet)
}
