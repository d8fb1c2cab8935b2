// Package boundary checks a policy that is about to run against a boundary: another
// policy, which states the most that any workload may be allowed.
package boundary

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/seccomp"
)

// maxListed is the number of excess permissions that an error lists.
const maxListed = 5

// Check returns an error if p allows more than the boundary does. b is the bundle that
// p was read from, or nil. A run applies a bundle's artifacts and not its policy, so
// they are checked too.
func Check(p *policy.Policy, b *bundle.Bundle, boundary *policy.Policy, layout policy.Layout) error {
	if excess := policy.Exceeds(p, boundary, layout); excess.Widens() {
		problems := describeExcess(p, boundary, excess)
		if b != nil {
			problems = append(problems, presetAdvice(p, boundary, excess.Gained)...)
		}
		return errors.Join(problems...)
	}
	if b == nil {
		return nil
	}
	return CheckArtifacts(b, boundary)
}

// CheckArtifacts returns an error if a bundle's artifacts could exceed the boundary even
// though its policy does not.
func CheckArtifacts(b *bundle.Bundle, boundary *policy.Policy) error {
	fresh, err := compile.Recompile(b)
	if errors.Is(err, seccomp.ErrNoLibrary) {
		err = errors.New("this build lacks libseccomp, so it cannot check the seccomp filters; use an sbxc built with cgo")
	} else if err == nil {
		err = checkArtifacts(b, fresh, boundary)
	}
	if err != nil {
		return fmt.Errorf("cannot check the bundle against the boundary: %w", err)
	}
	return nil
}

func describeExcess(p, boundary *policy.Policy, excess policy.Comparison) (problems []error) {
	for _, gain := range excess.Gained[:min(len(excess.Gained), maxListed)] {
		where := ""
		if gain.Origin.File != "" {
			where = fmt.Sprintf(" (%s)", gain.Origin)
		}
		problems = append(problems, fmt.Errorf("policy %q can %s%s, which boundary %q does not allow", p.Name, gain.Text, where, boundary.Name))
	}
	if more := len(excess.Gained) - maxListed; more > 0 {
		problems = append(problems, fmt.Errorf("and %d more; sbxc lint --boundary lists them all", more))
	}
	for _, reason := range excess.Undecided {
		problems = append(problems, fmt.Errorf("cannot tell whether policy %q stays within boundary %q: %s", p.Name, boundary.Name, reason))
	}
	return problems
}

// presetAdvice explains an excess that a preset causes. A bundle holds its presets as
// they were when it was compiled, whereas a boundary's source uses those of this build.
func presetAdvice(p, boundary *policy.Policy, gains []policy.Change) (advice []error) {
	var presets []string
	for _, gain := range gains {
		if gain.Origin.FromPreset() && usesPreset(boundary, gain.Origin.File) && !hasRulesOf(boundary, p, gain.Origin.File) {
			presets = append(presets, gain.Origin.File)
		}
		if gain.Access == nil {
			continue
		}
		if denial := boundary.Decider(gain.Layout).Decide(*gain.Access); denial.Effect == policy.Deny && denial.Origin.FromPreset() {
			presets = append(presets, denial.Origin.File)
		}
	}
	slices.Sort(presets)
	for _, preset := range slices.Compact(presets) {
		switch {
		case !usesPreset(p, preset):
			advice = append(advice, fmt.Errorf("the bundle lacks rules of %s, which the boundary extends; add that preset to its policy, and recompile it", preset))
		case !hasRulesOf(p, boundary, preset) || !hasRulesOf(boundary, p, preset):
			advice = append(advice, fmt.Errorf("the bundle has another version of %s than the boundary; recompile it from its policy file with this sbxc", preset))
		}
	}
	return advice
}

func usesPreset(p *policy.Policy, preset string) bool {
	return slices.ContainsFunc(p.Paths, func(r policy.PathRule) bool { return r.Origin.FromPreset() && r.Origin.File == preset })
}

// hasRulesOf reports whether p has every path rule that other takes from the preset.
func hasRulesOf(p, other *policy.Policy, preset string) bool {
	for _, rule := range other.Paths {
		same := func(r policy.PathRule) bool { return r.Kind == rule.Kind && r.Path == rule.Path }
		if rule.Origin.File == preset && !slices.ContainsFunc(p.Paths, same) {
			return false
		}
	}
	return true
}
