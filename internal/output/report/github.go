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
	for _, f := range r.findings() {
		level, title, text := "warning", fmt.Sprintf("%s (%s)", f.Rule, f.Severity), fullMessage(f)
		switch {
		case r.fails(f):
			level = "error"
		case f.Waived:
			level, title, text = "notice", fmt.Sprintf("%s (%s, waived)", f.Rule, f.Severity), text+"\nWaived: "+plain.Line(f.Reason)
		case f.Severity == lint.Low:
			level = "notice"
		}
		fmt.Fprintf(w, "::%s file=%s,line=%d,col=%d,title=%s::%s\n", level, property.Replace(plain.Line(r.inRepository(f.File))),
			f.Line, r.column(f, func(rune) int { return 1 }), property.Replace(title), data.Replace(text))
	}
	word, summary := r.verdict()
	fmt.Fprintf(w, "sbxc lint %s: %s\n", word, summary)
}
