// Package policyguard defines the guard on the files of a running policy, for the runner that enforces it
// and for sbxc explain.
package policyguard

import "github.com/sbxc/sbxc/policy"

// For returns the guard that keeps a run from changing one of the files that define it.
func For(file policy.Path) policy.Guard {
	return policy.Guard{Kind: policy.PathProtect, Path: file, Exact: true, Why: "the rule on the running policy"}
}
