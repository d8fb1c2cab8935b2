package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
	"github.com/sbxc/sbxc/policy"
)

// pattern is a guard's path as a list of names and globs from the root.
type pattern struct {
	guard *policy.Guard
	parts []string
}

func splitPath(abs string) []string {
	return strings.FieldsFunc(abs, func(c rune) bool { return c == '/' })
}

// patternsOf returns a guard's path as it is written, and with the links of its literal part followed.
func patternsOf(layout policy.Layout, guard *policy.Guard) (patterns []pattern) {
	fixed, globs := guard.Fixed()
	if fixed == "" {
		return []pattern{{guard, globs}}
	}
	for _, abs := range slices.Compact([]string{layout.Expand(fixed), layout.Resolve(fixed)}) {
		patterns = append(patterns, pattern{guard, append(splitPath(abs), globs...)})
	}
	return patterns
}

// passesThrough reports whether a pattern passes through a path's last name, other than by **. It
// returns the parts that follow.
func passesThrough(parts, names []string) (rest []string, ok bool) {
	for i, part := range parts {
		switch {
		case len(names) == 0:
			return parts[i:], true
		case part == "**":
			for skip := range names {
				if rest, ok := passesThrough(parts[i+1:], names[skip:]); ok {
					return rest, true
				}
			}
			return nil, false
		case !wildcard.Match(part, names[0]):
			return nil, false
		}
		names = names[1:]
	}
	return nil, len(names) == 0
}

// guardedBeneath returns a guarded path that a link at the position would redirect, if it finds one.
func (p Position) guardedBeneath() (Position, bool) {
	names := splitPath(p.Path)
	for i := range p.rules.guards.Guards {
		for _, pattern := range patternsOf(p.rules.guards.Layout, &p.rules.guards.Guards[i]) {
			if rest, ok := passesThrough(pattern.parts, names); ok {
				if example := p.rules.At(path.Join(p.Path, strings.ReplaceAll(path.Join(rest...), "*", "x"))); example.Guard() != nil {
					return example, true
				}
			}
		}
	}
	return Position{}, false
}

// Approval returns the approve entry under which a change to the path needs approval, or nil. A link
// needs it too if the entry's path passes through it, since it decides which files that path names.
func (p Position) Approval(isLink bool) *policy.Guard {
	if p.Region().Backing != policy.BackedByHost {
		return nil
	} else if guard := p.at.Approval(); guard != nil || !isLink || len(p.rules.approvals) == 0 {
		return guard
	}
	names := splitPath(p.Path)
	for _, pattern := range p.rules.approvals {
		if _, ok := passesThrough(pattern.parts, names); ok {
			return pattern.guard
		}
	}
	return nil
}

// AsksForApproval reports whether the policy has an approve entry.
func (r *Rules) AsksForApproval() bool { return len(r.approvals) > 0 }
