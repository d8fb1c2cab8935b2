// Package suggest finds the smallest edit to a policy that allows a denied access.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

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
	// RemoveAt is where the entry stands, in a step that removes it.
	RemoveAt policy.Position
}

// String returns the step as an instruction.
func (s Step) String() string {
	switch {
	case s.Egress != nil:
		return fmt.Sprintf("add egress %s with %s", Quote(s.Egress.Name), strings.Join(Attributes(s.Egress), ", "))
	case s.RemoveAt.File != "":
		return fmt.Sprintf("remove %s from %s (%s)", Quote(s.Entry), s.List, s.RemoveAt)
	case s.List == "network.listen":
		return fmt.Sprintf("add %s to %s", s.Entry, s.List)
	}
	return fmt.Sprintf("add %s to %s", Quote(s.Entry), s.List)
}

// Quote writes text as an HCL string.
func Quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

// List writes words as an HCL list of strings.
func List[S ~string](words []S) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(string(word))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// Attributes writes the lines of an egress block, leaving out defaults.
func Attributes(e *policy.Egress) []string {
	var hosts, ports []string
	for _, host := range e.Hosts {
		hosts = append(hosts, string(host.Pattern))
	}
	for _, r := range e.Ports {
		if r.First == r.Last {
			ports = append(ports, r.String())
		} else {
			ports = append(ports, Quote(r.String()))
		}
	}
	lines := []string{"hosts = " + List(hosts)}
	if port, ok := e.Protocol.DefaultPort(); !ok || !slices.Equal(e.Ports, []policy.PortRange{{First: port, Last: port}}) {
		lines = append(lines, "ports = ["+strings.Join(ports, ", ")+"]")
	}
	if e.Protocol != policy.HTTP {
		lines = append(lines, "protocol = "+Quote(string(e.Protocol)))
	}
	if e.Methods != nil {
		lines = append(lines, "methods = "+List(e.Methods))
	}
	if e.Paths != nil {
		lines = append(lines, "paths = "+List(e.Paths))
	}
	return lines
}
