package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lint"
)

type textWriter struct {
	io.Writer
	*Report
	Terminal
	fold func(string) string
}

// cell is a label in a column of fixed width.
type cell struct {
	text  string
	width int
	style style
}

// row writes the labels, and then text that wraps with a hanging indent.
func (w textWriter) row(s style, text string, labels ...cell) {
	prefix, indent := "  ", 2
	for _, label := range labels {
		prefix += w.paint(label.style, label.text) + strings.Repeat(" ", max(label.width-len(label.text), 1))
		indent += label.width
	}
	for _, line := range w.wrap(plain.Line(w.fold(text)), indent) {
		fmt.Fprintln(w, prefix+w.paint(s, line))
		prefix = strings.Repeat(" ", indent)
	}
}

func (r *Report) writeText(out io.Writer) {
	w := textWriter{out, r, r.Terminal, strings.Clone}
	for i := range r.Results {
		result := &r.Results[i]
		w.fold = result.Folder()
		w.radius(result)
		explained := map[string]bool{}
		for _, f := range result.Findings {
			w.finding(f, !explained[f.Rule])
			explained[f.Rule] = true
		}
		fmt.Fprintln(w)
	}
	for _, f := range r.Shared {
		w.finding(f, true)
	}
	word, summary := r.verdict()
	s := green
	if r.Failed() {
		s = red
	}
	fmt.Fprintf(w, "%s: %s\n", w.paint(s, word), summary)
}

func (w textWriter) radius(result *gate.Result) {
	fmt.Fprintf(w, "%s %s  %s\n", w.paint(bold, plain.Line(result.Name)), w.paint(faint, "("+plain.Line(result.File)+")"),
		w.paint(severityStyles[result.Grade], gradeLabel(result.Grade)))
	if result.Description != "" {
		w.row(faint, shorten(result.Description, 200))
	}
	fmt.Fprintln(w)
	title := "at worst"
	for _, chain := range result.Chains {
		w.statement(title, canKind.Label, severityStyles[chainSeverity(result)], chain.Text)
		title = ""
	}
	for _, area := range radiusAreas(result) {
		title = string(area.Name)
		for _, row := range area.Rows {
			w.statement(title, row.Kind.Label, row.Kind.style, row.Text)
			title = ""
		}
	}
	fmt.Fprintln(w)
	if text := footnote(result); text != "" {
		w.row(faint, text)
	}
	if len(result.Variables) > 0 {
		w.row(faint, "Variables: "+variables(result))
	}
	for _, note := range result.Notes {
		w.row(faint, note)
	}
	if result.Change != nil {
		w.change(result.Change)
	}
}

func (w textWriter) statement(title, label string, s style, text string) {
	w.row("", text, cell{title, 10, bold}, cell{label, 9, s})
}

// change lists only the lost accesses. Each gain is already shown as a finding.
func (w textWriter) change(change *lint.Change) {
	fmt.Fprintln(w)
	w.row(bold, fmt.Sprintf("The policy is %s: %d gained, %d lost.", w.changeHeading(change), len(change.Gained), len(change.Lost)))
	for _, lost := range change.Lost {
		w.row("", "can no longer "+lost.Text, cell{"-", 2, green})
	}
}

func (w textWriter) finding(f gate.Finding, explain bool) {
	severity := w.paint(severityStyles[f.Severity], f.Severity.String())
	if f.Waived {
		severity = w.paint(faint, f.Severity.String()+", waived")
	}
	at := fmt.Sprintf("%s:%d:%d", plain.Line(f.File), f.Line, f.Column)
	if f.Preset != "" {
		at += " (from " + plain.Line(f.Preset) + ")"
	}
	fmt.Fprintf(w, "\n%s %s  %s\n", severity, w.paint(bold, f.Rule), w.paint(faint, at))
	w.row("", f.Message)
	field := func(name, text string) {
		if text != "" {
			w.row("", text, cell{name, 9, faint})
		}
	}
	if line, known := w.quote(f.File, f.Line, f.Column); known {
		field(fmt.Sprintf("line %d", f.Line), strings.TrimSpace(line))
	}
	field("witness", f.Witness)
	if f.Waived {
		field("reason", f.Reason)
		return
	}
	if explain {
		field("why", w.rule(f).Why)
	}
	field("fix", f.Fix)
	for line := range strings.Lines(plain.Lines(f.Waiver)) {
		fmt.Fprintln(w, strings.Repeat(" ", 11)+strings.TrimSuffix(line, "\n"))
	}
}
