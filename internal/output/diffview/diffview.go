// Package diffview prints the comparison of two policies.
package diffview

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
)

// Format is a way to print a comparison.
type Format string

// The formats.
const (
	Text     Format = "text"
	JSON     Format = "json"
	Markdown Format = "markdown"
)

// Formats lists the names that [ParseFormat] accepts.
func Formats() []string { return []string{string(Text), string(JSON), string(Markdown)} }

// ParseFormat parses the name of a format.
func ParseFormat(name string) (Format, error) {
	if name = strings.ToLower(name); !slices.Contains(Formats(), name) {
		return "", fmt.Errorf("there is no format %q; choose one of %s", name, strings.Join(Formats(), ", "))
	}
	return Format(name), nil
}

// Write prints a comparison. Text that comes from a policy is escaped in every format.
func Write(w io.Writer, c policy.Comparison, format Format) error {
	out := bufio.NewWriter(w)
	switch format {
	case JSON:
		if err := writeJSON(out, c); err != nil {
			return err
		}
	case Markdown:
		writeMarkdown(out, c)
	default:
		writeText(out, c)
	}
	return out.Flush()
}

func summary(c policy.Comparison) string {
	if c.Verdict() == policy.Same {
		return "both policies allow the same"
	}
	text := fmt.Sprintf("%d gained, %d lost", len(c.Gained), len(c.Lost))
	if len(c.Undecided) > 0 {
		text += ", and more may be gained"
	}
	return text
}

func writeText(w io.Writer, c policy.Comparison) {
	list := func(title, mark string, changes []policy.Change) {
		if len(changes) == 0 {
			return
		}
		fmt.Fprintln(w, title)
		for _, change := range changes {
			fmt.Fprintf(w, "  %s %s\n      %s", mark, plain.Line(change.Text), plain.Line(change.Witness))
			if where := change.Origin.Editable().String(); where != "" {
				fmt.Fprintf(w, "  (%s)", plain.Line(where))
			}
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w)
	}
	list("Only the new policy can", "+", c.Gained)
	list("Only the old policy can", "-", c.Lost)
	for _, reason := range c.Undecided {
		fmt.Fprintf(w, "Undecided: %s\n\n", plain.Line(reason))
	}
	fmt.Fprintf(w, "%s: %s\n", c.Verdict(), summary(c))
}

func writeMarkdown(w io.Writer, c policy.Comparison) {
	fmt.Fprintf(w, "**Access is %s:** %s.\n", strings.Replace(string(c.Verdict()), "same", "unchanged", 1), summary(c))
	for _, reason := range c.Undecided {
		fmt.Fprintf(w, "\n> Undecided: %s\n", code(reason))
	}
	list := func(title string, changes []policy.Change) {
		if len(changes) > 0 {
			fmt.Fprintf(w, "\n### %s\n\n", title)
		}
		for _, change := range changes {
			fmt.Fprintf(w, "- %s, such as %s", code(change.Text), code(change.Witness))
			if where := change.Origin.Editable().String(); where != "" {
				fmt.Fprintf(w, " (%s)", code(where))
			}
			fmt.Fprintln(w)
		}
	}
	list("Gained", c.Gained)
	list("Lost", c.Lost)
}

// code returns a Markdown code span, inside which markup, links and mentions have no
// effect.
func code(text string) string {
	text, fence := plain.Line(text), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

func writeJSON(w io.Writer, c policy.Comparison) error {
	type change struct {
		Area    policy.Area `json:"area"`
		Text    string      `json:"text"`
		Witness string      `json:"witness"`
		policy.Position
	}
	list := func(changes []policy.Change) []change {
		out := make([]change, len(changes))
		for i, c := range changes {
			out[i] = change{c.Area, c.Text, c.Witness, c.Origin.Editable()}
		}
		return out
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Version   int            `json:"version"`
		Verdict   policy.Verdict `json:"verdict"`
		Gained    []change       `json:"gained"`
		Lost      []change       `json:"lost"`
		Undecided []string       `json:"undecided"`
	}{1, c.Verdict(), list(c.Gained), list(c.Lost), append([]string{}, c.Undecided...)})
}
