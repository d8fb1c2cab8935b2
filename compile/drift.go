package compile

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/syscallset"
	"github.com/sbxc/sbxc/targets/seccomp"
)

// Drift lists the artifacts of a bundle that differ from what its own policy compiles to.
// The runner applies the artifacts, so a report on the policy then describes a different
// sandbox. The cause is an edit, or another version of sbxc.
type Drift struct {
	// Changed names the files that differ.
	Changed []string
	// Unchecked names the files that this build cannot compile.
	Unchecked []string
}

// FindDrift compiles the policy in a bundle's manifest again, and compares the artifacts.
// Two seccomp filters count as equal if they return the same value for every system call,
// because versions of libseccomp order the same rules differently.
func FindDrift(b *bundle.Bundle) (Drift, error) {
	var drift Drift
	fresh, err := Recompile(b)
	if errors.Is(err, seccomp.ErrNoLibrary) {
		drift.Unchecked = []string{bundle.AMD64.FilterFile(), bundle.ARM64.FilterFile()}
		fresh, err = rebuild(b)
	}
	if err != nil {
		return drift, err
	}
	for arch, filter := range fresh.Seccomp {
		if own := b.Seccomp[arch]; !bytes.Equal(own, filter) && syscallset.Equivalent(own, filter) {
			fresh.Seccomp[arch] = own
		}
	}
	want, err := fresh.Files()
	if err != nil {
		return drift, err
	}
	have, err := b.Files()
	if err != nil {
		return drift, err
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if !bytes.Equal(have[name], want[name]) {
			drift.Changed = append(drift.Changed, name)
		}
	}
	return drift, nil
}
