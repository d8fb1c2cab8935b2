package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lint"
)

// writeGitHub writes workflow commands. GitHub shows only ten annotations of each level, so the
// most severe come first.
func (r *Report) writeGitHub(w io.Writer) {
	// The Actions runner also interprets the older ##[command] syntax, anywhere in a line.
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", "##[", "## [")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C", "##[", "## [")
	annotate := func(level, file string, line, column int, title, text string) {
		at := ""
		if file != "" {
			at = fmt.Sprintf("file=%s,line=%d,col=%d,", property.Replace(plain.Line(r.inRepository(file))),
				line, r.column(file, line, column, func(rune) int { return 1 }))
		}
		fmt.Fprintf(w, "::%s %stitle=%s::%s\n", level, at, property.Replace(plain.Line(title)), data.Replace(text))
	}
	for _, problem := range r.Errors {
		annotate("error", problem.File, problem.Line, problem.Column, loadErrorRule.Name, plain.Lines(problem.Message))
	}
	for _, f := range r.findings {
		level, title, text := "warning", fmt.Sprintf("%s (%s)", f.Rule, f.Severity), fullMessage(f, f.subject.fold(f.Message), shortGains(f))
		switch {
		case r.Fails(*f.Finding):
			level = "error"
		case f.Waived:
			level, title, text = "notice", fmt.Sprintf("%s (%s, waived)", f.Rule, f.Severity), text+"\nWaived: "+plain.Line(f.Reason)
		case f.Severity == lint.Low:
			level = "notice"
		}
		annotate(level, f.File, f.Line, f.Column, title, text)
	}
	for _, s := range r.subjects {
		if s.RenamedFrom != nil {
			fmt.Fprintf(w, "Policy %s is %s.\n", data.Replace(plain.Line(s.Title)), data.Replace(plain.Line(r.changeHeading(s))))
		}
	}
	for _, deleted := range r.Deleted {
		fmt.Fprintf(w, "Policy %s is deleted.\n", data.Replace(plain.Line(deleted.Name+" ("+deleted.File+")")))
	}
	word, summary := r.verdict()
	fmt.Fprintf(w, "sbxc lint %s: %s\n", word, summary)
}
