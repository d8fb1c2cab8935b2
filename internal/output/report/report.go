// Package report formats lint's results for people and for other tools. Text from a policy is
// untrusted, so every format escapes it.
package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// Report is one run of lint.
type Report struct {
	*gate.Outcome
	// Version is the version of sbxc.
	Version string
	// Dir is the absolute path of the directory that the findings' file names are relative to.
	Dir string
	// Terminal is set if the text format is written to a terminal.
	Terminal Terminal

	root  string
	lines map[string][]string
	// withCredentials caches the results whose policies contain a credential.
	withCredentials []*gate.Result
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

// Failed reports whether a file did not load, or a finding that is not waived is at or above the threshold.
func (r *Report) Failed() bool {
	return len(r.Errors) > 0 || slices.ContainsFunc(r.findings(), r.fails)
}

// fails reports whether a finding fails the check. If the threshold is none, no finding does.
func (r *Report) fails(f gate.Finding) bool {
	return r.Threshold != lint.None && !f.Waived && f.Severity >= r.Threshold
}

// findings returns the shared findings and those of all policies, the most severe first.
func (r *Report) findings() []gate.Finding {
	all := append([]gate.Finding{}, r.Shared...)
	for _, result := range r.Results {
		all = append(all, result.Findings...)
	}
	slices.SortStableFunc(all, func(a, b gate.Finding) int { return int(b.Severity) - int(a.Severity) })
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
	if len(r.Errors) > 0 {
		word, parts = "failed", []string{count(len(r.Errors), "error", "errors")}
	}
	for severity := lint.Critical; severity > lint.None; severity-- {
		if counts[severity] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[severity], severity))
		}
	}
	if waived > 0 {
		parts = append(parts, fmt.Sprintf("%d waived", waived))
	}
	policies := count(len(r.Results), "policy", "policies")
	switch {
	case parts == nil:
		return word, "no findings in " + policies
	case r.Threshold == lint.None:
		return word, strings.Join(parts, ", ") + " in " + policies + "; no severity fails"
	}
	return word, fmt.Sprintf("%s in %s; %s and above fail", strings.Join(parts, ", "), policies, r.Threshold)
}

// rule describes the rule of a finding. It is zero if the outcome does not know the rule.
func (r *Report) rule(f gate.Finding) lint.Rule {
	if i := r.ruleIndex(f); i >= 0 {
		return r.Rules[i]
	}
	return lint.Rule{}
}

func (r *Report) ruleIndex(f gate.Finding) int {
	return slices.IndexFunc(r.Rules, func(rule lint.Rule) bool { return rule.Name == f.Rule })
}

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

func variables(result *gate.Result) string {
	var pairs []string
	for _, v := range result.Variables {
		pairs = append(pairs, v.Name+" = "+shorten(v.Value, 60))
	}
	return shorten(strings.Join(pairs, ", "), 240)
}

func count(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprintf("%d %s", n, plural)
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
