package microvm

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
)

func TestEveryGrantedPortOfLocalhostIsForwardedOrThePolicyIsRefused(t *testing.T) {
	for ports, want := range map[string]int{`"400-1000", "443-1200"`: 801, `"400-500", "443-8000"`: 0} {
		p := netlab.Policy(t, "capabilities = [\"full_network\"]\negress \"local\" {\nhosts = [\"localhost\"]\nports = ["+ports+"]\n}")
		n, err := planNetwork(p.Decider(policy.AssumedLayout()))
		if (err != nil) != (want == 0) || err == nil && len(n.Local) != want {
			t.Errorf("%s: got %v, %v; want %d ports", ports, n, err, want)
		}
	}
}
