package bundle

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// Network is network.json: what the runner sets up in the sandbox's network
// namespace. The namespace has only its loopback, so a wrong rule cannot open a route out.
type Network struct {
	Version int `json:"version"`
	// Ruleset is nil for a policy without egress.
	Ruleset *Ruleset `json:"ruleset,omitempty"`
	// Listen holds the ports that are published on the host's loopback.
	Listen []uint16 `json:"listen,omitempty"`
}

// Ruleset is the nftables table "inet sbxc", and the addresses that it refers to.
type Ruleset struct {
	// Names is the range from which the stub resolver gives each name an address.
	Names netip.Prefix `json:"names"`
	// Own holds the sandbox's own address in each family.
	Own []netip.Addr `json:"own"`
	// GatePort and RefusalPort are the ports, on those addresses, at which the egress
	// proxy accepts granted connections and refuses all others.
	GatePort    uint16 `json:"gate_port"`
	RefusalPort uint16 `json:"refusal_port"`
	// Steer is the nat chain of the output hook, which accepts by default.
	Steer []NetworkRule `json:"steer"`
	// Seal is the filter chain that follows it, which drops by default.
	Seal []NetworkRule `json:"seal"`
}

// NetworkRule is one nftables rule. An empty field matches every packet.
type NetworkRule struct {
	// Addresses are destinations of one family, in ascending order and not adjacent.
	Addresses []AddressRange `json:"addresses,omitempty"`
	// Ports are TCP destination ports, in ascending order and not adjacent.
	Ports   []policy.PortRange `json:"ports,omitempty"`
	Verdict Verdict            `json:"verdict"`
	// To is the destination of a [Redirect], in the address family of Addresses.
	To netip.AddrPort `json:"to,omitzero"`
	// Comment is printable ASCII without quotes or backslashes.
	Comment string `json:"comment"`
}

// AddressRange holds the addresses from First to Last.
type AddressRange struct {
	First netip.Addr `json:"first"`
	Last  netip.Addr `json:"last"`
}

// Verdict is what a [NetworkRule] does with a packet.
type Verdict string

// The verdicts.
const (
	Accept   Verdict = "accept"
	Redirect Verdict = "redirect"
	Reject   Verdict = "reject"
)

func (n Network) check() error {
	set := n.Ruleset
	switch {
	case n.Version != Format:
		return fmt.Errorf("unknown version %d", n.Version)
	case slices.Contains(n.Listen, 0):
		return errors.New("0 is not a port")
	case set == nil:
		return nil
	case !set.Names.Addr().Is4() || set.Names.Bits() > 16 || set.Names != set.Names.Masked():
		return errors.New("names is not an IPv4 network of /16 or more")
	case len(set.Own) == 0 || slices.Contains(set.Own, netip.Addr{}):
		return errors.New("own is empty or holds an invalid address")
	}
	for _, rule := range slices.Concat(set.Steer, set.Seal) {
		if !rule.valid() {
			return fmt.Errorf("the rule %q is malformed", rule.Comment)
		}
	}
	return nil
}

func (r NetworkRule) valid() bool {
	for _, a := range r.Addresses {
		if bits := r.Addresses[0].First.BitLen(); bits == 0 || a.First.BitLen() != bits || a.Last.BitLen() != bits || a.Last.Less(a.First) {
			return false
		}
	}
	if r.Verdict == Redirect {
		return len(r.Addresses) > 0 && r.To.Addr().BitLen() == r.Addresses[0].First.BitLen()
	}
	return r.Verdict == Accept || r.Verdict == Reject
}
