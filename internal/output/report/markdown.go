package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/gate"
)

// maxCommentBytes keeps the report below GitHub's limit of 65,536 characters for a comment.
const maxCommentBytes = 60_000

// commentWriter writes whole blocks until the size limit is reached, and counts those that it
// omits.
type commentWriter struct {
	w             io.Writer
	used, omitted int
}

func (c *commentWriter) add(block string) {
	if c.omitted > 0 || c.used+len(block) > maxCommentBytes {
		c.omitted++
		return
	}
	c.used += len(block)
	fmt.Fprint(c.w, block)
}

func (r *Report) writeMarkdown(w io.Writer) {
	c := &commentWriter{w: w}
	word, summary := r.verdict()
	c.add(fmt.Sprintf("## sbxc lint %s\n\n%s.\n", word, strings.ToUpper(summary[:1])+summary[1:]))
	all := r.findings()
	gains := slices.DeleteFunc(slices.Clone(all), func(f gate.Finding) bool { return !isGain(f) })
	if r.Base != "" {
		c.add("\n### Access gained since " + escapeMarkdown(r.Base) + "\n\n")
		if len(gains) == 0 {
			c.add("None.\n")
		}
	}
	for _, f := range gains {
		c.add(markdownFinding(f))
	}
	if len(all) > len(gains) {
		c.add("\n### Findings\n\n")
	}
	for _, f := range slices.DeleteFunc(all, isGain) {
		c.add(markdownFinding(f))
	}
	c.add("\n### Blast radius\n")
	for i := range r.Results {
		c.add(r.markdownRadius(&r.Results[i]))
	}
	if c.omitted > 0 {
		fmt.Fprintf(w, "\n**%d more parts do not fit in a comment.** Run `sbxc lint` to see them.\n", c.omitted)
	}
}

func isGain(f gate.Finding) bool { return f.Rule == "access-widened" }

func markdownFinding(f gate.Finding) string {
	var b strings.Builder
	waived := ""
	if f.Waived {
		waived = ", waived"
	}
	fmt.Fprintf(&b, "- **%s%s** `%s` in %s: %s (%s)\n", f.Severity, waived, f.Rule, codeSpan(f.Policy), escapeMarkdown(f.Message), codeSpan(fmt.Sprintf("%s:%d", f.File, f.Line)))
	if f.Witness != "" {
		fmt.Fprintf(&b, "  - Witness: %s\n", codeSpan(f.Witness))
	}
	if f.Waived {
		fmt.Fprintf(&b, "  - Reason: %s\n", escapeMarkdown(f.Reason))
		return b.String()
	}
	fmt.Fprintf(&b, "  - Fix: %s\n", escapeMarkdown(f.Fix))
	if f.Waiver != "" {
		fence := fenceFor(f.Waiver, 3)
		fmt.Fprintf(&b, "    %shcl\n    %s\n    %s\n", fence, strings.ReplaceAll(plain.Lines(f.Waiver), "\n", "\n    "), fence)
	}
	return b.String()
}

func (r *Report) markdownRadius(result *gate.Result) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n%s in %s, **%s**\n\n", codeSpan(result.Name), codeSpan(result.File), gradeLabel(result.Grade))
	for _, chain := range result.Chains {
		fmt.Fprintf(&b, "- The workload can %s.\n", escapeMarkdown(chain.Text))
	}
	// The summary element contains only fixed text, because Markdown's escapes do not apply in it.
	fmt.Fprint(&b, "\n<details><summary>What the workload can and cannot do</summary>\n\n| | | |\n| --- | --- | --- |\n")
	for _, area := range radiusAreas(result) {
		title := string(area.Name)
		for _, row := range area.Rows {
			fmt.Fprintf(&b, "| %s | **%s** | %s |\n", title, escapeMarkdown(row.Kind.Label), escapeMarkdown(row.Text))
			title = ""
		}
	}
	if result.Change != nil {
		for _, lost := range result.Change.Lost[:min(len(result.Change.Lost), 20)] {
			fmt.Fprintf(&b, "| | **can no longer** | %s |\n", escapeMarkdown(lost.Text))
		}
	}
	if text := footnote(result); text != "" {
		fmt.Fprintf(&b, "\n%s\n", escapeMarkdown(text))
	}
	notes := strings.Join(result.Notes, " ")
	if len(result.Variables) > 0 {
		notes += " Variables: " + variables(result)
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
