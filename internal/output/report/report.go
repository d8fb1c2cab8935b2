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

	// All unfolds the text format, and adds each blast radius to a summary. Quiet leaves only the
	// findings and the errors in it.
	All, Quiet bool

	subjects []*subject
	// findings has the shared findings and those of all policies, the most severe first.
	findings    []finding
	policyCount int

	root  string
	lines map[string][]string
	// withheld caches which lines of the sources contain a credential.
	withheld map[sourceLine]bool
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
	r.prepare()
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

// verdict returns "passed" or "failed", and a summary such as "2 critical, 1 low in 3 policies;
// high and above fail".
func (r *Report) verdict() (word, summary string) {
	var counts [lint.Critical + 1]int
	waived, word := 0, "passed"
	for _, f := range r.findings {
		if r.Fails(*f.Finding) {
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
	policies := count(r.policyCount, "policy", "policies")
	switch {
	case parts == nil:
		summary = "no findings in " + policies
	case r.Threshold == lint.None:
		summary = strings.Join(parts, ", ") + " in " + policies + "; no severity fails"
	default:
		summary = fmt.Sprintf("%s in %s; %s and above fail", strings.Join(parts, ", "), policies, r.Threshold)
	}
	if len(r.Errors) > 0 {
		return "failed", count(len(r.Errors), "load error", "load errors") + "; " + summary
	}
	return word, summary
}

// loadErrorRule describes a file that does not load, for the formats in which every problem needs a rule.
var loadErrorRule = lint.Rule{
	Name:    "load-error",
	Summary: "The file does not load.",
	Why:     "Its policies are not checked, so nothing is known about what they allow.",
	Fix:     "Correct the error that the message describes.",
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
