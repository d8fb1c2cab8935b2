package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/sbxc/sbxc/internal/base/plain"
)

type textWriter struct {
	io.Writer
	*Report
	Terminal
	// explained holds the rules whose risk has been stated.
	explained map[string]bool
	// folded is set once anything is left out.
	folded bool
}

// cell is a label in a column of fixed width.
type cell struct {
	text  string
	width int
	style style
}

// row writes the labels, and then text that wraps with a hanging indent.
func (w *textWriter) row(s style, text string, labels ...cell) {
	prefix, indent := "  ", 2
	for _, label := range labels {
		prefix += w.paint(label.style, label.text) + strings.Repeat(" ", max(label.width-utf8.RuneCountInString(label.text), 1))
		indent += label.width
	}
	for _, line := range w.wrap(plain.Line(text), indent) {
		fmt.Fprintln(w, prefix+w.paint(s, line))
		prefix = strings.Repeat(" ", indent)
	}
}

// either returns the whole text for --all, and otherwise the short one.
func (w *textWriter) either(whole, short string) string {
	if w.All {
		return whole
	}
	w.folded = w.folded || short != whole
	return short
}

func (w *textWriter) fold(s *subject, text string) string { return w.either(text, s.fold(text)) }

func (r *Report) writeText(out io.Writer) {
	w := &textWriter{Writer: out, Report: r, Terminal: r.Terminal, explained: map[string]bool{}}
	switch {
	case r.Quiet:
		w.findingList(r.findings)
		w.loadErrors()
		return
	case r.isSummary() && !r.All:
		w.summary()
		w.findingList(r.findings)
	default:
		if r.isSummary() {
			w.summary()
		}
		for _, s := range r.subjects {
			w.radius(s)
			fmt.Fprintln(w)
			clear(w.explained)
			w.findingList(s.findings())
		}
		w.findingList(r.sharedFindings())
	}
	w.paragraph("", r.changes())
	w.loadErrors()
	if r.isSummary() && !r.All {
		w.paragraph(faint, []string{"--all shows each policy's blast radius, and unfolds long lists."})
	} else if w.folded {
		w.paragraph(faint, []string{"--all unfolds long lists."})
	}
	word, summary := r.verdict()
	s := green
	if r.Failed() {
		s = red
	}
	fmt.Fprintf(w, "%s: %s\n", w.paint(s, word), summary)
}

func (w *textWriter) paragraph(s style, sentences []string) {
	for _, sentence := range sentences {
		for _, line := range w.wrap(plain.Line(sentence), 0) {
			fmt.Fprintln(w, w.paint(s, line))
		}
	}
	if len(sentences) > 0 {
		fmt.Fprintln(w)
	}
}

// summary writes the table of the policies.
func (w *textWriter) summary() {
	// A longer name pushes only its own row to the right.
	const widest, gap = 40, 2
	rows := [][3]cell{{{text: "policy", style: bold}, {text: "owner", style: bold}, {text: "grade", style: bold}}}
	subjects := w.worstFirst()
	for _, s := range subjects {
		rows = append(rows, [3]cell{
			{text: plain.Line(s.Title)}, {text: plain.Line(cmp.Or(s.Labels[ownerLabel], "-"))}, {text: s.summaryGrade(), style: severityStyles[s.Grade]},
		})
	}
	var widths [3]int
	for _, row := range rows {
		for i, c := range row {
			if n := utf8.RuneCountInString(c.text); n <= widest {
				widths[i] = max(widths[i], n+gap)
			}
		}
	}
	for n, row := range rows {
		for i := range row {
			row[i].width = widths[i]
		}
		if n == 0 {
			w.row(bold, "worst reach", row[:]...)
		} else {
			w.row("", w.fold(subjects[n-1], subjects[n-1].worstReach()), row[:]...)
		}
	}
	fmt.Fprintln(w)
}

func (w *textWriter) loadErrors() {
	for _, problem := range w.Errors {
		fmt.Fprintf(w, "%s %s  %s\n", w.paint(red, "error"), w.paint(bold, loadErrorRule.Name),
			w.paint(faint, plain.Line(position(problem.File, problem.Line, problem.Column))))
		w.row("", problem.Message)
		fmt.Fprintln(w)
	}
}

func (w *textWriter) radius(s *subject) {
	fmt.Fprintf(w, "%s %s  %s\n", w.paint(bold, plain.Line(s.Name)), w.paint(faint, plain.Line("("+s.File+")"+inEnvironments(s.Environments))),
		w.paint(severityStyles[s.Grade], gradeLabel(s.Grade)))
	if s.Description != "" {
		w.row(faint, w.either(s.Description, shorten(s.Description, 200)))
	}
	fmt.Fprintln(w)
	title := "at worst"
	for _, chain := range s.Chains {
		w.statement(title, canKind.Label, severityStyles[chainSeverity(s)], w.fold(s, chain.Text))
		title = ""
	}
	for _, area := range radiusAreas(s) {
		w.area(s, area)
	}
	fmt.Fprintln(w)
	if text := footnote(s); text != "" {
		w.row(faint, text)
	}
	w.pairs("Labels: ", s.labels())
	w.pairs("Variables: ", s.variables())
	for _, note := range s.Notes {
		w.row(faint, w.fold(s, note))
	}
	w.change(s)
}

func (w *textWriter) area(s *subject, area radiusArea) {
	title := string(area.Name)
	for _, group := range area.Groups {
		shown, rest := group.Statements, 0
		if !w.All {
			shown, rest = firstOf(shown, maxStatements)
		}
		for _, statement := range shown {
			w.statement(title, group.Kind.Label, group.Kind.style, w.fold(s, statement.Text))
			title = ""
		}
		if rest > 0 {
			w.folded = true
			w.statement("", "", "", fmt.Sprintf("and %d more", rest))
		}
	}
}

func (w *textWriter) pairs(title string, pairs []string) {
	var short []string
	for _, pair := range pairs {
		short = append(short, shorten(pair, 80))
	}
	if len(pairs) > 0 {
		w.row(faint, title+w.either(strings.Join(pairs, ", "), shorten(strings.Join(short, ", "), 240)))
	}
}

func (w *textWriter) statement(title, label string, s style, text string) {
	w.row("", text, cell{title, 10, bold}, cell{label, 9, s})
}

// change lists only the lost accesses. Each gain is already shown in a finding.
func (w *textWriter) change(s *subject) {
	if s.Change == nil {
		return
	}
	fmt.Fprintln(w)
	w.row(bold, fmt.Sprintf("The policy is %s: %d gained, %d lost.", w.changeHeading(s), len(s.Change.Gained), len(s.Change.Lost)))
	for _, lost := range s.Change.Lost {
		w.row("", "can no longer "+lost.Text, cell{"-", 2, green})
	}
}

func (w *textWriter) findingList(findings []finding) {
	for _, f := range findings {
		w.finding(f)
		fmt.Fprintln(w)
	}
}

func (w *textWriter) field(name, text string) {
	if text != "" {
		w.row("", text, cell{name, 9, faint})
	}
}

func (w *textWriter) finding(f finding) {
	severity := w.paint(severityStyles[f.Severity], f.Severity.String())
	if f.Waived {
		severity = w.paint(faint, f.Severity.String()+", waived")
	}
	at := position(f.File, f.Line, f.Column)
	if f.Preset != "" {
		at += " (from " + f.Preset + ")"
	}
	fmt.Fprintf(w, "%s %s  %s\n", severity, w.paint(bold, plain.Line(f.Rule)), w.paint(faint, plain.Line(at)))
	w.row("", w.fold(f.subject, f.Message))
	if f.subject == nil || w.isSummary() {
		w.field("policy", f.policyTitle())
	}
	w.field("only in", strings.Join(f.Environments, ", "))
	w.gains(f)
	if line, known := w.quote(f.File, f.Line, f.Column); known {
		w.field(fmt.Sprintf("line %d", f.Line), strings.TrimSpace(line))
	}
	w.field("witness", f.Witness)
	if f.Waived {
		w.field("reason", f.Reason)
		return
	}
	if !w.explained[f.Rule] {
		w.explained[f.Rule] = true
		w.field("why", w.rule(f).Why)
	}
	w.field("fix", f.Fix)
	for line := range strings.Lines(plain.Lines(f.Waiver)) {
		fmt.Fprintln(w, strings.Repeat(" ", 11)+strings.TrimSuffix(line, "\n"))
	}
}

func (w *textWriter) gains(f finding) {
	title := "gains"
	if !w.All {
		w.folded = w.folded || hasFoldedGains(f)
		for _, text := range shortGains(f) {
			w.field(title, text)
			title = ""
		}
		return
	}
	for _, line := range gainLines(f) {
		w.field(title, line.whole())
		for _, part := range line.Parts {
			w.row("", part, cell{width: 11})
		}
		title = ""
	}
}
