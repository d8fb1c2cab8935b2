// Package report formats lint's results for people and for other tools. Text from a policy is
// untrusted, so every format escapes it.
package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// Report is one run of lint.
type Report struct {
	Results []lint.Result
	// Sources holds the text of each file that a finding names.
	Sources map[string][]byte
	// Threshold is the lowest severity that fails.
	Threshold lint.Severity
	// Base and Boundary name what the policies were compared with, if anything.
	Base, Boundary string
	// Version is the version of sbxc.
	Version string
	// Dir is the absolute path of the directory that the findings' file names are relative to.
	Dir string
	// Terminal is set if the text format is written to a terminal.
	Terminal Terminal

	root  string
	lines map[string][]string
	// withCredentials caches the results whose policies contain a credential.
	withCredentials []*lint.Result
}

// Format is an output format. It can be used as the value of a flag.
type Format string

// The formats.
const (
	Text     Format = "text"
	JSON     Format = "json"
	SARIF    Format = "sarif"
	GitHub   Format = "github"
	Markdown Format = "markdown"
	HTML     Format = "html"
)

// Formats lists the names of the formats.
func Formats() []string {
	return []string{string(Text), string(JSON), string(SARIF), string(GitHub), string(Markdown), string(HTML)}
}

// MarshalText implements [encoding.TextMarshaler].
func (f Format) MarshalText() ([]byte, error) { return []byte(f), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *Format) UnmarshalText(text []byte) error {
	name := strings.ToLower(string(text))
	if !slices.Contains(Formats(), name) {
		return fmt.Errorf("%q is not a format; write one of %s", text, strings.Join(Formats(), ", "))
	}
	*f = Format(name)
	return nil
}

// Render writes the report in a format.
func (r *Report) Render(w io.Writer, format Format) error {
	// The buffer keeps the first error, so the formats need not check each write.
	out := bufio.NewWriter(w)
	var err error
	switch format {
	case JSON:
		err = r.writeJSON(out)
	case SARIF:
		err = r.writeSARIF(out)
	case GitHub:
		r.writeGitHub(out)
	case Markdown:
		r.writeMarkdown(out)
	case HTML:
		err = r.writeHTML(out)
	default:
		r.writeText(out)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

// Failed reports whether any finding that is not waived is at or above the threshold.
func (r *Report) Failed() bool { return slices.ContainsFunc(r.findings(), r.fails) }

// fails reports whether a finding fails the check. If the threshold is none, no finding does.
func (r *Report) fails(f lint.Finding) bool {
	return r.Threshold != lint.None && !f.Waived && f.Severity >= r.Threshold
}

// findings returns the findings of all policies, the most severe first.
func (r *Report) findings() []lint.Finding {
	all := []lint.Finding{}
	for _, result := range r.Results {
		all = append(all, result.Findings...)
	}
	slices.SortStableFunc(all, func(a, b lint.Finding) int { return int(b.Severity) - int(a.Severity) })
	return all
}

// verdict returns "passed" or "failed", and a summary such as "2 critical, 1 low in 3 policies;
// high and above fail".
func (r *Report) verdict() (word, summary string) {
	var counts [lint.Critical + 1]int
	waived, word := 0, "passed"
	for _, f := range r.findings() {
		if r.fails(f) {
			word = "failed"
		}
		if f.Waived {
			waived++
		} else {
			counts[f.Severity]++
		}
	}
	var parts []string
	for severity := lint.Critical; severity > lint.None; severity-- {
		if counts[severity] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[severity], severity))
		}
	}
	if waived > 0 {
		parts = append(parts, fmt.Sprintf("%d waived", waived))
	}
	policies := "1 policy"
	if len(r.Results) != 1 {
		policies = fmt.Sprintf("%d policies", len(r.Results))
	}
	switch {
	case parts == nil:
		return word, "no findings in " + policies
	case r.Threshold == lint.None:
		return word, strings.Join(parts, ", ") + " in " + policies + "; no severity fails"
	}
	return word, fmt.Sprintf("%s in %s; %s and above fail", strings.Join(parts, ", "), policies, r.Threshold)
}

func ruleOf(f lint.Finding) lint.Rule {
	return knownRules()[ruleIndex(f)]
}

func ruleIndex(f lint.Finding) int {
	return slices.IndexFunc(knownRules(), func(rule lint.Rule) bool { return rule.Name == f.Rule })
}

var knownRules = sync.OnceValue(lint.Rules)

// changeHeading completes the sentence "The policy is", by comparing the policy with its base.
func (r *Report) changeHeading(change *lint.Change) string {
	switch {
	case change.New:
		return "new since " + r.Base
	case change.Verdict == policy.Same:
		return "the same as in " + r.Base
	case change.Verdict == policy.Narrower:
		return "narrower than in " + r.Base
	case change.Verdict == policy.Wider:
		return "wider than in " + r.Base
	}
	return "partly wider than in " + r.Base
}

func variables(result *lint.Result) string {
	var pairs []string
	for _, v := range result.Variables {
		pairs = append(pairs, v.Name+" = "+shorten(v.Value, 60))
	}
	return shorten(strings.Join(pairs, ", "), 240)
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
