package autofix

import (
	"slices"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// accepts judges some fixes by the outcomes before and after them.
func accepts(before, after *gate.Outcome, fixes []Fix) bool {
	if len(after.Errors) > len(before.Errors) || len(after.Variants) != len(before.Variants) {
		return false
	}
	redundant := !slices.ContainsFunc(fixes, func(fix Fix) bool { return !fix.redundant })
	for i, older := range before.Variants {
		newer := after.Variants[i]
		change := policy.Compare(older.Policy, newer.Policy, policy.AssumedLayout())
		if older.PolicyRef != newer.PolicyRef || change.Widens() || redundant && len(change.Lost) > 0 || breaksClaim(older.Policy, newer.Policy) {
			return false
		}
	}
	return improves(tally(before), tally(after), fixes)
}

func breaksClaim(older, newer *policy.Policy) bool {
	if len(older.Tests) == 0 {
		return false
	}
	was, is := older.Decider(policy.AssumedLayout()), newer.Decider(policy.AssumedLayout())
	for _, test := range older.Tests {
		for _, claim := range test.Claims {
			if was.Decide(claim.Access).Effect == claim.Want && is.Decide(claim.Access).Effect != claim.Want {
				return true
			}
		}
	}
	return false
}

// kind is what an edit leaves unchanged in a finding.
type kind struct {
	gate.PolicyRef
	rule     string
	severity lint.Severity
	waived   bool
}

type findings struct {
	count map[kind]int
	// matches counts those that are not waived, by policy, rule and match.
	matches map[[3]string]int
}

func tally(outcome *gate.Outcome) findings {
	all := findings{map[kind]int{}, map[[3]string]int{}}
	for _, result := range outcome.Results {
		for _, f := range result.Findings {
			all.count[kind{gate.PolicyRef{File: result.File, Name: result.Name}, f.Rule, f.Severity, f.Waived}]++
			if !f.Waived {
				all.matches[[3]string{f.Policy, f.Rule, f.Match}]++
			}
		}
	}
	return all
}

// improves reports whether each fixed finding is gone, and only milder ones have appeared. An automatic fix also must not
// overrule the author, by cancelling a grant or by taking away an access that a waiver accepts.
func improves(before, after findings, fixes []Fix) bool {
	worst, automatic := lint.None, false
	for _, fix := range fixes {
		match := [3]string{fix.Finding.Policy, fix.Finding.Rule, fix.Finding.Match}
		if after.matches[match] >= before.matches[match] {
			return false
		}
		worst, automatic = max(worst, fix.Finding.Severity), automatic || fix.Automatic
	}
	for k, n := range after.count {
		// Removing the last grant of a kind leaves its capability or its local unused.
		leftover := k.rule == "unused-capability" || k.rule == "unused-declaration"
		if n > before.count[k] && !k.waived && !leftover && (k.severity >= worst || automatic && k.rule == "dead-rule") {
			return false
		}
	}
	for k, n := range before.count {
		if automatic && k.waived && after.count[k] < n {
			return false
		}
	}
	return true
}
