// Package suggest finds the smallest edit to a policy that allows a denied access.
package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/policy"
)

// Edit is a change to a policy's text.
type Edit struct {
	Steps []Step
	// Caveats say what else the steps do, or need.
	Caveats []string
	// Result is the policy after the steps.
	Result *policy.Policy
}

// String returns the steps on one line.
func (e Edit) String() string {
	steps := make([]string, len(e.Steps))
	for i, step := range e.Steps {
		steps[i] = step.String()
	}
	return strings.Join(steps, ", and ")
}

// Step adds or removes one entry of a list, or adds an egress block.
type Step struct {
	// List is the attribute with its block, such as paths.read. It is empty when
	// the step adds Egress.
	List   string
	Entry  string
	Egress *policy.Egress
	// RemoveAt is the position of the entry, in a step that removes it.
	RemoveAt policy.Position
}

// String returns the step as an instruction.
func (s Step) String() string {
	switch {
	case s.Egress != nil:
		return fmt.Sprintf("add egress %s with %s", hclquote.Quote(s.Egress.Name), strings.Join(Attributes(s.Egress), ", "))
	case s.RemoveAt.File != "":
		return fmt.Sprintf("remove %s from %s (%s)", hclquote.Quote(s.Entry), s.List, s.RemoveAt)
	case s.List == "network.listen":
		return fmt.Sprintf("add %s to %s", s.Entry, s.List)
	}
	return fmt.Sprintf("add %s to %s", hclquote.Quote(s.Entry), s.List)
}

// List formats words as an HCL list of strings.
func List[S ~string](words []S) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = hclquote.Quote(string(word))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// lineWidth is the length above which a list is written with one entry per line.
const lineWidth = 90

// WrappedList is like [List], but gives each word a line if the list is long.
func WrappedList[S ~string](words []S) string {
	text := List(words)
	if len(text) > lineWidth {
		text = "[\n"
		for _, word := range words {
			text += hclquote.Quote(string(word)) + ",\n"
		}
		text += "]"
	}
	return text
}

// Attributes returns the lines of an egress block, without those that have default values.
func Attributes(e *policy.Egress) []string {
	var hosts, ports []string
	for _, host := range e.Hosts {
		hosts = append(hosts, string(host.Pattern))
	}
	for _, r := range e.Ports {
		if r.First == r.Last {
			ports = append(ports, r.String())
		} else {
			ports = append(ports, hclquote.Quote(r.String()))
		}
	}
	lines := []string{"hosts = " + List(hosts)}
	if port, ok := e.Protocol.DefaultPort(); !ok || !slices.Equal(e.Ports, []policy.PortRange{{First: port, Last: port}}) {
		lines = append(lines, "ports = ["+strings.Join(ports, ", ")+"]")
	}
	if e.Protocol != policy.HTTP {
		lines = append(lines, "protocol = "+hclquote.Quote(string(e.Protocol)))
	}
	if e.Methods != nil {
		lines = append(lines, "methods = "+List(e.Methods))
	}
	if e.Paths != nil {
		lines = append(lines, "paths = "+List(e.Paths))
	}
	if e.Subjects != nil {
		lines = append(lines, "subjects = "+List(e.Subjects))
	}
	return lines
}

// PolicyName derives the name of a new policy from the name of its project's directory.
func PolicyName(dir string) string {
	words := strings.FieldsFunc(dir, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' })
	return cmp.Or(strings.Join(words, "-"), "project")
}
