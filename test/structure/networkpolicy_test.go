package structure

import (
	"net/netip"
	"os"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

func TestTheBasesNetworkPolicyAdmitsOnlyPublicAddresses(t *testing.T) {
	type block struct {
		CIDR   string
		Except []string
	}
	var manifest struct {
		Spec struct {
			Egress []struct {
				To []struct {
					Block *block `yaml:"ipBlock"`
				}
			}
		}
	}
	text, err := os.ReadFile("../../deploy/kubernetes/networkpolicy.yaml")
	lab.Check(t, err)
	lab.Check(t, yaml.Unmarshal(text, &manifest))
	blocks := 0
	for _, rule := range manifest.Spec.Egress {
		for _, to := range rule.To {
			if to.Block == nil {
				continue
			}
			blocks++
			for _, special := range policy.SpecialRanges() {
				covers := func(except string) bool {
					prefix := netip.MustParsePrefix(except)
					return prefix.Overlaps(special.Prefix) && prefix.Bits() <= special.Prefix.Bits()
				}
				if netip.MustParsePrefix(to.Block.CIDR).Overlaps(special.Prefix) && !slices.ContainsFunc(to.Block.Except, covers) {
					t.Errorf("%s admits %s", to.Block.CIDR, special.Prefix)
				}
			}
		}
	}
	if blocks == 0 {
		t.Error("the policy has no ipBlock")
	}
}
