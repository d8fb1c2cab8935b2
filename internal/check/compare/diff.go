// Package compare loads the two policies that sbxc diff compares. It also decides how far a bundle's
// policy speaks for its artifacts.
package compare

import (
	"fmt"
	"io"
	"strings"

	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/policy"
)

// Diff compares two policies or bundles. Warnings about bundles go to the writer.
func Diff(warnings io.Writer, oldRef, newRef string, vars *policyref.Variables) (policy.Comparison, error) {
	sources, err := loadPair(oldRef, newRef, vars)
	if err != nil {
		return policy.Comparison{}, err
	}
	older, newer := sources[0], sources[1]
	comparison := policy.Compare(older.Policy, newer.Policy, policy.AssumedLayout())
	// The old bundle was probably compiled by an older sbxc, so it only gets a warning.
	if older.Bundle != nil {
		WarnOfDrift(warnings, oldRef, older.Bundle)
	}
	if newer.Bundle != nil {
		if drifted := WarnOfDrift(warnings, newRef, newer.Bundle); len(drifted) > 0 {
			comparison.Undecided = append(comparison.Undecided,
				"the new bundle's policy is not known to compile to its "+strings.Join(drifted, ", ")+", which a run applies")
		}
	}
	return comparison, nil
}

// loadPair applies each variable to the files that declare it. At least one file must.
func loadPair(oldRef, newRef string, vars *policyref.Variables) (sources [2]*policyref.Source, err error) {
	options, err := vars.Options()
	if err != nil {
		return sources, err
	}
	options.IgnoreUndeclared = true
	for i, ref := range []string{oldRef, newRef} {
		if policyref.IsDir(ref) {
			sources[i], err = policyref.LoadBundle(ref, nil)
		} else {
			sources[i], err = policyref.LoadFile(ref, options)
		}
		if err != nil {
			return sources, err
		}
	}
	if names := vars.CheckNames(options, sources[0].File, sources[1].File); len(names) > 0 {
		return sources, fmt.Errorf("--var names %q, which neither file declares", names[0])
	}
	return sources, nil
}
