// Package report writes lint's results for people and for other tools. Text from a
// policy is hostile, and stays text in every format.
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
	// Sources holds the text of the files that findings name.
	Sources map[string][]byte
	// Threshold is the least severity that fails.
	Threshold lint.Severity
	// Base and Boundary name what the policies were held against, if anything.
	Base, Boundary string
	// Version is that of sbxc.
	Version string
	// Dir is the absolute path of the directory from which the findings' files are named.
	Dir string
	// Terminal is set if the text format goes to one.
	Terminal Terminal

	root  string
	lines map[string][]string
	// secretive are the results whose policies hold a credential.
	secretive []*lint.Result
}

// Format is a way to write a report. It can be the value of a flag.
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
		r.writeHTML(out)
	default:
		r.writeText(out)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

// Failed reports whether some finding that is not waived reaches the threshold.
func (r *Report) Failed() bool { return slices.ContainsFunc(r.findings(), r.fails) }

// A threshold of none fails nothing.
func (r *Report) fails(f lint.Finding) bool {
	return r.Threshold != lint.None && !f.Waived && f.Severity >= r.Threshold
}

// findings gathers every policy's, the worst first.
func (r *Report) findings() []lint.Finding {
	all := []lint.Finding{}
	for _, result := range r.Results {
		all = append(all, result.Findings...)
	}
	slices.SortStableFunc(all, func(a, b lint.Finding) int { return int(b.Severity) - int(a.Severity) })
	return all
}

// verdict sums the report up: "failed", and "2 critical, 1 low in 3 policies; high and above fail".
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

// stance is one of can, guarded and cannot, with its statements in one area.
type stance struct {
	name       string
	statements []lint.Statement
}

func stances(result *lint.Result, area lint.Area) []stance {
	var found []stance
	for _, s := range []stance{{"can", result.Can}, {"guarded", result.Guarded}, {"cannot", result.Cannot}} {
		s.statements = slices.DeleteFunc(slices.Clone(s.statements), func(st lint.Statement) bool { return st.Area != area })
		if len(s.statements) > 0 {
			found = append(found, s)
		}
	}
	return found
}

func ruleOf(f lint.Finding) lint.Rule {
	return knownRules()[ruleIndex(f)]
}

func ruleIndex(f lint.Finding) int {
	return slices.IndexFunc(knownRules(), func(rule lint.Rule) bool { return rule.Name == f.Rule })
}

var knownRules = sync.OnceValue(lint.Rules)

// changeHeading says how a policy stands to its base.
func (r *Report) changeHeading(change *lint.Change) string {
	if change.New {
		return "new since " + r.Base
	}
	return map[policy.Verdict]string{
		policy.Same: "the same as in ", policy.Narrower: "narrower than in ",
		policy.Wider: "wider than in ", policy.Mixed: "partly wider than in ",
	}[change.Verdict] + r.Base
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
