package runner

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
)

// refuseUnenforced refuses a policy that uses a word which this runner cannot
// enforce, so that it never enforces less than a policy says.
func refuseUnenforced(p *policy.Policy) error {
	word, origin := unenforced(p)
	if word == "" {
		return nil
	}
	return fmt.Errorf("this runner cannot enforce %s (%s); remove it to run the policy", word, origin)
}

func unenforced(p *policy.Policy) (string, policy.Origin) {
	if !policy.Process.Meets(p.Isolation) {
		return fmt.Sprintf("isolation = %q", p.Isolation), p.Origin
	}
	if len(p.Egress) > 0 {
		return "egress", p.Egress[0].Origin
	}
	if len(p.Network.Listen) > 0 {
		return "network.listen", p.Network.Listen[0].Origin
	}
	if len(p.Secrets) > 0 {
		return "secret", p.Secrets[0].Origin
	}

	if p.Input != nil {
		return "input", p.Input.Origin
	}
	if p.Output != nil {
		return "output", p.Output.Origin
	}
	if limit := p.Quota(policy.QuotaOutput); !limit.Unlimited {
		return "quota.output", limit.Origin
	}
	if len(p.Pools) > 0 {
		return "pool", p.Pools[0].Origin
	}
	return "", policy.Origin{}
}
