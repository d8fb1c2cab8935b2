package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lint"
)

// commentBudget keeps the report inside GitHub's 65,536 characters for a comment.
const commentBudget = 60_000

// comment writes whole blocks while they fit, and counts the rest.
type comment struct {
	w             io.Writer
	used, omitted int
}

func (c *comment) add(block string) {
	if c.omitted > 0 || c.used+len(block) > commentBudget {
		c.omitted++
		return
	}
	c.used += len(block)
	fmt.Fprint(c.w, block)
}

func (r *Report) writeMarkdown(w io.Writer) {
	c := &comment{w: w}
	word, summary := r.verdict()
	c.add(fmt.Sprintf("## sbxc lint %s\n\n%s.\n", word, strings.ToUpper(summary[:1])+summary[1:]))
	all := r.findings()
	gains := slices.DeleteFunc(slices.Clone(all), func(f lint.Finding) bool { return !isGain(f) })
	if r.Base != "" {
		c.add("\n### Access gained since " + prose(r.Base) + "\n\n")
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

func isGain(f lint.Finding) bool { return f.Rule == "access-widened" }

func markdownFinding(f lint.Finding) string {
	var b strings.Builder
	waived := ""
	if f.Waived {
		waived = ", waived"
	}
	fmt.Fprintf(&b, "- **%s%s** `%s` in %s: %s (%s)\n", f.Severity, waived, f.Rule, code(f.Policy), prose(f.Message), code(fmt.Sprintf("%s:%d", f.File, f.Line)))
	if f.Witness != "" {
		fmt.Fprintf(&b, "  - Witness: %s\n", code(f.Witness))
	}
	if f.Waived {
		fmt.Fprintf(&b, "  - Reason: %s\n", prose(f.Reason))
		return b.String()
	}
	fmt.Fprintf(&b, "  - Fix: %s\n", prose(f.Fix))
	if f.Waiver != "" {
		fence := fenceFor(f.Waiver, 3)
		fmt.Fprintf(&b, "    %shcl\n    %s\n    %s\n", fence, strings.ReplaceAll(plain.Lines(f.Waiver), "\n", "\n    "), fence)
	}
	return b.String()
}

func (r *Report) markdownRadius(result *lint.Result) string {
	var b strings.Builder
	// Only fixed words go in the summary, where Markdown's escapes do not apply.
	fmt.Fprintf(&b, "\n%s in %s, grade **%s**\n\n", code(result.Name), code(result.File), result.Grade)
	for _, chain := range result.Chains {
		fmt.Fprintf(&b, "- It can %s.\n", prose(chain.Text))
	}
	fmt.Fprint(&b, "\n<details><summary>What it can and cannot do</summary>\n\n| | | |\n| --- | --- | --- |\n")
	for _, area := range lint.Areas() {
		label := string(area)
		for _, s := range stances(result, area) {
			for _, statement := range s.statements {
				fmt.Fprintf(&b, "| %s | **%s** | %s |\n", label, s.name, prose(statement.Text))
				label = ""
			}
		}
	}
	if result.Change != nil {
		for _, lost := range result.Change.Lost[:min(len(result.Change.Lost), 20)] {
			fmt.Fprintf(&b, "| | **can no longer** | %s |\n", prose(lost.Text))
		}
	}
	notes := strings.Join(result.Notes, " ")
	if len(result.Variables) > 0 {
		notes += " Variables: " + variables(result)
	}
	fmt.Fprintf(&b, "\n%s\n\n</details>\n", prose(notes))
	return b.String()
}

// prose escapes markup. It also breaks up what a code host turns into a mention, a
// reference, an emoji or a link after it has read the Markdown.
func prose(text string) string {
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

func code(text string) string {
	text = plain.Line(text)
	if fence := fenceFor(text, 1); len(fence) > 1 || text == "" {
		return fence + " " + text + " " + fence
	}
	return "`" + text + "`"
}

// fenceFor returns a run of backticks that is longer than any in the text.
func fenceFor(text string, least int) string {
	run := 0
	for _, c := range text {
		if run++; c != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
