package boundary

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/nftables"
)

// checkArtifacts returns an error unless b allows nothing beyond fresh, which this build
// compiled from a policy that is within the boundary. [checkFilters] has the one exception.
func checkArtifacts(b, fresh *bundle.Bundle, boundary *policy.Policy) error {
	changed, err := changedRules(b, fresh)
	if err != nil {
		return err
	}
	if len(changed) > 0 {
		err = fmt.Errorf("its policy does not compile to its %s", strings.Join(changed, ", "))
	} else {
		err = checkFilters(b, fresh, boundary)
	}
	if err != nil {
		return fmt.Errorf("%w; recompile it with this sbxc", err)
	}
	return nil
}

// changedRules names the files, apart from the seccomp filters, whose rules differ between
// the bundles. The rules must be equal, because fewer can allow more: without a scratch
// mount, the host's directory beneath it shows. Whole encoded files are compared, so a
// field or an artifact that is added later is covered too.
func changedRules(b, fresh *bundle.Bundle) (changed []string, err error) {
	expected := rulesOnly(fresh)
	expected.Manifest.Files.Mounts = withoutLaterSystemFiles(fresh.Manifest.Files.Mounts, b.Manifest.Files.Mounts)
	want, err := expected.Files()
	if err != nil {
		return nil, err
	}
	have, err := rulesOnly(b).Files()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if !bytes.Equal(have[name], want[name]) {
			changed = append(changed, name)
		}
	}
	if !bytes.Equal(withoutCommentLines(b.NetworkText), withoutCommentLines(nftables.Render(b.Network))) {
		changed = append(changed, "network.nft")
	}
	return changed, nil
}

// rulesOnly returns a copy of a bundle without the descriptions that another version may
// word differently, and without the artifacts that are checked separately.
func rulesOnly(b *bundle.Bundle) *bundle.Bundle {
	c := *b
	c.Seccomp, c.SeccompProfile, c.NetworkText = nil, nil, nil
	c.Manifest.Files.Guards = slices.Clone(b.Manifest.Files.Guards)
	for i := range c.Manifest.Files.Guards {
		c.Manifest.Files.Guards[i].Why = ""
	}
	if b.Network.Ruleset != nil {
		ruleset := *b.Network.Ruleset
		ruleset.Steer, ruleset.Seal = withoutComments(ruleset.Steer), withoutComments(ruleset.Seal)
		c.Network.Ruleset = &ruleset
	}
	return &c
}

func withoutComments(rules []bundle.NetworkRule) []bundle.NetworkRule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].Comment = ""
	}
	return rules
}

func withoutCommentLines(text []byte) (rest []byte) {
	for line := range bytes.Lines(text) {
		if !bytes.HasPrefix(line, []byte("#")) {
			rest = append(rest, line...)
		}
	}
	return rest
}

// withoutLaterSystemFiles drops the read-only host paths of the system base that a bundle
// lacks. Such a mount hides nothing and only adds a right, so the bundle allows less without it.
func withoutLaterSystemFiles(fresh, inBundle []policy.Grant) []policy.Grant {
	return slices.DeleteFunc(slices.Clone(fresh), func(g policy.Grant) bool {
		return g.System && g.Backing == policy.BackedByHost && g.Rights == policy.MayRead && !slices.Contains(inBundle, g)
	})
}
