package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
)

func (r *Report) writeMarkdown(w io.Writer) {
	c := &comment{}
	word, summary := r.verdict()
	c.add(fmt.Sprintf("## sbxc lint %s\n\n%s.\n", word, strings.ToUpper(summary[:1])+summary[1:]))
	if len(r.Errors) > 0 {
		c.add("\n### Files that do not load\n\n")
	}
	for _, problem := range r.Errors {
		c.add("- **error** " + escapeMarkdown(problem.Message) + markdownPosition(problem.File, problem.Line) + "\n")
	}
	gains := slices.DeleteFunc(slices.Clone(r.findings), func(f finding) bool { return !isGain(f) })
	if r.Base != "" || len(gains) > 0 {
		c.add("\n### Access gained since " + escapeMarkdown(r.Base) + "\n\n")
		if len(gains) == 0 && len(r.Errors) > 0 {
			c.add("None in the files that load.\n")
		} else if len(gains) == 0 {
			c.add("None.\n")
		}
	}
	addFindings(c, gains)
	addList(c, "\n### Changed policies\n\n", r.changes(), func(sentence string) string { return "- " + escapeMarkdown(sentence) + "\n" })
	if r.isSummary() {
		addList(c, "\n### Policies\n\n| policy | owner | grade | worst reach |\n| --- | --- | --- | --- |\n", r.worstFirst(), markdownSummaryRow)
	}
	if len(r.findings) > len(gains) {
		c.add("\n### Findings\n\n")
	}
	// If not all fit, those that fail the check must.
	others := slices.DeleteFunc(slices.Clone(r.findings), isGain)
	addFindings(c, slices.DeleteFunc(slices.Clone(others), func(f finding) bool { return f.Waived }))
	addFindings(c, slices.DeleteFunc(others, func(f finding) bool { return !f.Waived }))
	if len(r.subjects) > 0 {
		c.add("\n### Blast radius\n")
	}
	for _, s := range r.worstFirst() {
		c.addFolded(func(whole bool) string { return r.markdownRadius(s, whole) })
	}
	c.write(w)
}

// addList adds a list of which the comment shows at least the start. The rest never takes the place of a finding.
func addList[T any](c *comment, heading string, items []T, format func(T) string) {
	const alwaysShown = 25
	if len(items) == 0 {
		return
	}
	lines := func(items []T) string {
		var b strings.Builder
		for _, item := range items {
			b.WriteString(format(item))
		}
		return b.String()
	}
	shown, rest := firstOf(items, alwaysShown)
	c.addFolded(func(whole bool) string {
		if rest == 0 {
			return heading + lines(shown)
		}
		if !whole {
			return heading + lines(shown) + fmt.Sprintf("\n%d more do not fit in a comment.\n", rest)
		}
		// A table needs its head again.
		_, head, _ := strings.Cut(heading, "\n\n")
		return heading + lines(shown) + fmt.Sprintf("\n<details><summary>%d more</summary>\n\n", rest) + head + lines(items[len(shown):]) + "\n</details>\n"
	})
}

func markdownSummaryRow(s *subject) string {
	return fmt.Sprintf("| %s | %s | **%s** | %s |\n",
		escapeMarkdown(s.Title), escapeMarkdown(cmp.Or(s.Labels[ownerLabel], "-")), s.summaryGrade(), escapeMarkdown(s.fold(s.worstReach())))
}

func isGain(f finding) bool { return f.Rule == "access-widened" }

func addFindings(c *comment, findings []finding) {
	for _, f := range findings {
		c.addFolded(func(whole bool) string { return markdownFinding(f, whole) })
	}
}

func markdownPosition(file string, line int) string {
	if file == "" {
		return ""
	}
	return " (" + codeSpan(fmt.Sprintf("%s:%d", file, line)) + ")"
}

// markdownFinding formats a finding with its lists folded. With whole, they follow in full.
func markdownFinding(f finding, whole bool) string {
	var b strings.Builder
	waived, in := "", ""
	if f.Waived {
		waived = ", waived"
	}
	if f.Policy != "" {
		in = " in " + codeSpan(f.policyTitle())
	}
	message := f.subject.fold(f.Message)
	fmt.Fprintf(&b, "- **%s%s** %s%s: %s%s\n", f.Severity, waived, codeSpan(f.Rule), in, escapeMarkdown(message), markdownPosition(f.File, f.Line))
	field := func(name, text string) {
		if text != "" {
			fmt.Fprintf(&b, "  - %s%s\n", name, escapeMarkdown(text))
		}
	}
	field("Only in: ", strings.Join(f.Environments, ", "))
	for _, text := range shortGains(f) {
		field("Gain: ", text)
	}
	if whole && (message != f.Message || hasFoldedGains(f)) {
		fmt.Fprintf(&b, "  - <details><summary>In full</summary>\n\n    Finding: %s\n\n", escapeMarkdown(f.Message))
		for _, line := range gainLines(f) {
			fmt.Fprintf(&b, "    - Gain: %s\n", escapeMarkdown(line.whole()))
			for _, part := range line.Parts {
				fmt.Fprintf(&b, "      - %s\n", escapeMarkdown(part))
			}
		}
		b.WriteString("\n    </details>\n")
	}
	if f.Witness != "" {
		fmt.Fprintf(&b, "  - Witness: %s\n", codeSpan(f.Witness))
	}
	if f.Waived {
		field("Reason: ", f.Reason)
		return b.String()
	}
	field("Fix: ", f.Fix)
	if f.Waiver != "" {
		fence := fenceFor(f.Waiver, 3)
		fmt.Fprintf(&b, "    %shcl\n    %s\n    %s\n", fence, strings.ReplaceAll(plain.Lines(f.Waiver), "\n", "\n    "), fence)
	}
	return b.String()
}

// markdownRadius formats a blast radius. Without whole, even the lists in its details element are folded.
func (r *Report) markdownRadius(s *subject, whole bool) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n%s in %s%s, **%s**\n\n", codeSpan(s.Name), codeSpan(s.File), escapeMarkdown(inEnvironments(s.Environments)), gradeLabel(s.Grade))
	if heading := r.changeHeading(s); heading != "" {
		fmt.Fprintf(&b, "The policy is %s.\n\n", escapeMarkdown(heading))
	}
	for _, chain := range s.Chains {
		fmt.Fprintf(&b, "- The workload can %s.\n", escapeMarkdown(s.fold(chain.Text)))
	}
	// The summary element contains only fixed text, because Markdown's escapes do not apply in it.
	fmt.Fprint(&b, "\n<details><summary>What the workload can and cannot do</summary>\n\n| | | |\n| --- | --- | --- |\n")
	rows := func(title, label string, texts []string) {
		shown, rest := texts, 0
		if !whole {
			shown, rest = firstOf(texts, maxStatements)
		}
		for _, text := range shown {
			if !whole {
				text = s.fold(text)
			}
			fmt.Fprintf(&b, "| %s | **%s** | %s |\n", title, escapeMarkdown(label), escapeMarkdown(text))
			title = ""
		}
		if rest > 0 {
			fmt.Fprintf(&b, "| | | and %d more |\n", rest)
		}
	}
	if whole {
		rows("at worst", canKind.Label, slices.DeleteFunc(statementTexts(s.Chains), func(text string) bool { return s.fold(text) == text }))
	}
	for _, area := range radiusAreas(s) {
		title := string(area.Name)
		for _, group := range area.Groups {
			rows(title, group.Kind.Label, statementTexts(group.Statements))
			title = ""
		}
	}
	if s.Change != nil {
		var lost []string
		for _, change := range s.Change.Lost {
			lost = append(lost, change.Text)
		}
		rows("", "can no longer", lost)
	}
	if text := footnote(s); text != "" {
		fmt.Fprintf(&b, "\n%s\n", escapeMarkdown(text))
	}
	notes := strings.Join(s.Notes, " ")
	if labels := s.labels(); labels != nil {
		notes += " Labels: " + strings.Join(labels, ", ") + "."
	}
	if variables := s.variables(); variables != nil {
		notes += " Variables: " + strings.Join(variables, ", ")
	}
	if !whole {
		notes = shorten(s.fold(notes), 2000)
	}
	fmt.Fprintf(&b, "\n%s\n\n</details>\n", escapeMarkdown(notes))
	return b.String()
}

// escapeMarkdown escapes markup. It also inserts zero-width spaces into anything that a code host
// would turn into a mention, a reference or a link after rendering the Markdown.
func escapeMarkdown(text string) string {
	var b strings.Builder
	for _, c := range strings.ReplaceAll(plain.Line(text), "www.", "www\u200b.") {
		if strings.ContainsRune("\\`*_[]<>&|~$!#@:", c) {
			b.WriteByte('\\')
		}
		if b.WriteRune(c); c == '@' || c == '#' {
			b.WriteString("&#8203;")
		}
	}
	return strings.ReplaceAll(b.String(), "\u200b", "&#8203;")
}

func codeSpan(text string) string {
	text = plain.Line(text)
	if fence := fenceFor(text, 1); len(fence) > 1 || text == "" {
		return fence + " " + text + " " + fence
	}
	return "`" + text + "`"
}

// fenceFor returns a run of backticks that is longer than any in the text.
func fenceFor(text string, minimum int) string {
	run := 0
	for _, c := range text {
		if run++; c != '`' {
			run = 0
		}
		minimum = max(minimum, run+1)
	}
	return strings.Repeat("`", minimum)
}
