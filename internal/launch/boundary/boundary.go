// Package boundary holds a policy that is about to run to the most that it may allow.
package boundary

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// shown bounds the excesses that an error lists.
const shown = 5

// Check refuses a policy that allows more than the boundary does. b is
// the bundle that p was read from, or nil.
func Check(p *policy.Policy, b *bundle.Bundle, boundary *policy.Policy, layout policy.Layout) error {
	excess := policy.Exceeds(p, boundary, layout)
	var faults []error
	for _, gain := range excess.Gained[:min(len(excess.Gained), shown)] {
		where := ""
		if gain.Origin.File != "" {
			where = fmt.Sprintf(" (%s)", gain.Origin)
		}
		faults = append(faults, fmt.Errorf("policy %q can %s%s, which boundary %q does not allow", p.Name, gain.Text, where, boundary.Name))
	}
	if more := len(excess.Gained) - shown; more > 0 {
		faults = append(faults, fmt.Errorf("and %d more; sbxc lint --boundary lists them all", more))
	}
	for _, doubt := range excess.Undecided {
		faults = append(faults, fmt.Errorf("cannot tell whether policy %q stays within boundary %q: %s", p.Name, boundary.Name, doubt))
	}
	if faults != nil || b == nil {
		return errors.Join(faults...)
	}
	// The kernel is given a bundle's artifacts, and not the policy that was just compared.
	drift, err := compile.FindDrift(b)
	switch {
	case err != nil:
		return fmt.Errorf("cannot hold the bundle to a boundary: %w", err)
	case len(drift.Changed) > 0:
		return fmt.Errorf("cannot hold the bundle to a boundary: its policy does not compile to its %s; compile it again with this sbxc", strings.Join(drift.Changed, ", "))
	case len(drift.Unchecked) > 0:
		return fmt.Errorf("cannot hold the bundle to a boundary: this build cannot check its %s; use an sbxc built with cgo", strings.Join(drift.Unchecked, ", "))
	}
	return nil
}
