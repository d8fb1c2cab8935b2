package suggest

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
)

// maxNamedAccesses bounds the accesses that one line of advice names.
const maxNamedAccesses = 3

// Advice collects the edits for the denials of one run.
type Advice struct {
	decider *policy.Decider
	remarks []remark
}

// remark is one edit, or the reason why there is none, with the accesses that it applies to.
type remark struct {
	text     string
	possible bool
	accesses []string
}

// NewAdvice returns an empty collection of advice for a policy.
func NewAdvice(decider *policy.Decider) *Advice { return &Advice{decider: decider} }

// Add records a denied access, and returns the edit that would allow it. There is none
// if something other than a rule denied it, such as a quota or a person.
func (a *Advice) Add(access policy.Access) string {
	edit, err := forTraced(a.decider, access)
	fix := edit.String()
	text := strings.Join(append([]string{fix}, edit.Caveats...), "; ")
	if err != nil {
		text = err.Error()
	} else if fix == "" {
		return ""
	}
	i := slices.IndexFunc(a.remarks, func(r remark) bool { return r.text == text })
	if i < 0 {
		i, a.remarks = len(a.remarks), append(a.remarks, remark{text: text, possible: err == nil})
	}
	a.remarks[i].accesses = append(a.remarks[i].accesses, access.String())
	return fix
}

// Print writes a line for each edit.
func (a *Advice) Print(w io.Writer) {
	for _, r := range a.remarks {
		lead, subject := "to allow", strings.Join(r.accesses[:min(len(r.accesses), maxNamedAccesses)], ", ")
		if !r.possible {
			lead = "no edit allows"
		}
		if more := len(r.accesses) - maxNamedAccesses; more > 0 {
			subject += fmt.Sprintf(" and %d more", more)
		}
		fmt.Fprintf(w, "sbxc: %s %s\n", lead, plain.Line(subject+": "+r.text))
	}
}
