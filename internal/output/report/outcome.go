package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// ownerLabel is the label that the summary shows as a policy's owner.
const ownerLabel = "owner"

// subject is a result, with what the formats derive from it.
type subject struct {
	*gate.Result
	// Index is the result's position in the outcome.
	Index int
	// Title is the policy's name, with its file or its environments if another result has that name too.
	Title  string
	folder func() func(string) string
}

// fold shortens the lists in one of the subject's texts. The subject of a shared finding is nil.
func (s *subject) fold(text string) string {
	if s == nil {
		return text
	}
	return s.folder()(text)
}

// finding is a finding with its subject.
type finding struct {
	*gate.Finding
	subject *subject
}

// prepare derives from the outcome what all formats need.
func (r *Report) prepare() {
	r.subjects, r.findings = nil, nil
	for i := range r.Shared {
		r.findings = append(r.findings, finding{Finding: &r.Shared[i]})
	}
	files := map[string]map[string]bool{}
	for _, result := range r.Results {
		if files[result.Name] == nil {
			files[result.Name] = map[string]bool{}
		}
		files[result.Name][result.File] = true
	}
	r.policyCount = 0
	for _, named := range files {
		r.policyCount += len(named)
	}
	results := map[gate.PolicyRef]int{}
	for _, result := range r.Results {
		results[gate.PolicyRef{File: result.File, Name: result.Name}]++
	}
	for i := range r.Results {
		result := &r.Results[i]
		s := &subject{Result: result, Index: i, Title: result.Name, folder: sync.OnceValue(result.Folder)}
		if len(files[s.Name]) > 1 {
			s.Title += " (" + s.File + ")"
		}
		if results[gate.PolicyRef{File: s.File, Name: s.Name}] > 1 {
			s.Title += inEnvironments(s.Environments)
		}
		r.subjects = append(r.subjects, s)
		r.findings = append(r.findings, s.findings()...)
	}
	slices.SortStableFunc(r.findings, func(a, b finding) int { return cmp.Compare(b.Severity, a.Severity) })
}

func (s *subject) findings() []finding {
	var all []finding
	for i := range s.Findings {
		all = append(all, finding{&s.Findings[i], s})
	}
	return all
}

// policyTitle names the finding's policy. It is empty for a finding about the configuration.
func (f finding) policyTitle() string {
	if f.subject != nil {
		return f.subject.Title
	}
	return f.Policy
}

// sharedFindings returns the findings that belong to no single policy, the most severe first.
func (r *Report) sharedFindings() []finding {
	return slices.DeleteFunc(slices.Clone(r.findings), func(f finding) bool { return f.subject != nil })
}

// worstFirst returns the subjects by grade.
func (r *Report) worstFirst() []*subject {
	return slices.SortedStableFunc(slices.Values(r.subjects), func(a, b *subject) int { return cmp.Compare(b.Grade, a.Grade) })
}

// worstReach completes "the workload can" with the worst that it can do. Without a chain, that is its
// first statement about the network, or else its first statement.
func (s *subject) worstReach() string {
	if len(s.Chains) > 0 {
		return s.Chains[0].Text
	}
	if len(s.Can) == 0 {
		return ""
	}
	return s.Can[max(slices.IndexFunc(s.Can, func(can lint.Statement) bool { return can.Area == lint.Network }), 0)].Text
}

// summaryGrade names the grade, and says so if only waived findings are that severe.
func (s *subject) summaryGrade() string {
	atGrade := slices.DeleteFunc(s.findings(), func(f finding) bool { return f.Severity != s.Grade })
	if len(atGrade) > 0 && !slices.ContainsFunc(atGrade, func(f finding) bool { return !f.Waived }) {
		return gradeName(s.Grade) + ", waived"
	}
	return gradeName(s.Grade)
}

func (s *subject) variables() []string {
	var pairs []string
	for _, v := range s.Variables {
		pairs = append(pairs, v.Name+" = "+v.Value)
	}
	return pairs
}

func (s *subject) labels() []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		pairs = append(pairs, name+" = "+s.Labels[name])
	}
	return pairs
}

func inEnvironments(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " [" + strings.Join(names, ", ") + "]"
}

// rule describes the rule of a finding. It is zero if the outcome does not know the rule.
func (r *Report) rule(f finding) lint.Rule {
	if i := r.ruleIndex(f); i >= 0 {
		return r.Rules[i]
	}
	return lint.Rule{}
}

func (r *Report) ruleIndex(f finding) int {
	return slices.IndexFunc(r.Rules, func(rule lint.Rule) bool { return rule.Name == f.Rule })
}

// changeHeading completes the sentence "The policy is", by comparing the policy with its base. It is
// empty if there is no base.
func (r *Report) changeHeading(s *subject) string {
	var parts []string
	if from := s.RenamedFrom; from != nil {
		parts = append(parts, fmt.Sprintf("renamed from %s (%s)", from.Name, from.File))
	}
	switch change := s.Change; {
	case change == nil:
	case change.New:
		parts = append(parts, "new since "+r.Base)
	case change.Verdict == policy.Same:
		parts = append(parts, "the same as in "+r.Base)
	case change.Verdict == policy.Narrower:
		parts = append(parts, "narrower than in "+r.Base)
	case change.Verdict == policy.Wider:
		parts = append(parts, "wider than in "+r.Base)
	default:
		parts = append(parts, "partly wider than in "+r.Base)
	}
	return strings.Join(parts, ", and ")
}

// changes has a sentence for each policy that differs from the base. For a report on a single policy,
// which says more about that policy's change, it has only the deleted ones.
func (r *Report) changes() []string {
	var sentences []string
	var headings []string
	titles := map[string][]string{}
	for _, s := range r.subjects {
		if r.isSummary() && (s.RenamedFrom != nil || s.Change != nil && (s.Change.New || s.Change.Verdict != policy.Same)) {
			heading := r.changeHeading(s)
			if titles[heading] = append(titles[heading], s.Title); len(titles[heading]) == 1 {
				headings = append(headings, heading)
			}
		}
	}
	for _, heading := range headings {
		if names := titles[heading]; len(names) == 1 {
			sentences = append(sentences, names[0]+" is "+heading+".")
		} else {
			sentences = append(sentences, fmt.Sprintf("%d policies are %s: %s.", len(names), heading, strings.Join(names, ", ")))
		}
	}
	for _, file := range r.Templates {
		sentences = append(sentences, file+" lacks a variable's value, and is checked only through the policies that extend it.")
	}
	for _, deleted := range r.Deleted {
		sentences = append(sentences, fmt.Sprintf("%s (%s) is deleted.", deleted.Name, deleted.File))
	}
	return sentences
}

// isSummary reports whether the formats for people start with a table of the policies.
func (r *Report) isSummary() bool { return len(r.subjects) > 1 }

// position formats a place in a file. A problem may have no file, such as a --var that no file declares.
func position(file string, line, column int) string {
	if file == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d:%d", file, line, column)
}
