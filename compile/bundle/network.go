package bundle

import (
	"net/netip"

	"github.com/sbxc/sbxc/policy"
)

// Network is network.json: what the runner sets up in the sandbox's network
// namespace. The namespace has only its loopback, so no mistake here leads out.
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
	// GatePort and RefusalPort are where, on those addresses, the gate takes
	// granted connections and all others.
	GatePort    uint16 `json:"gate_port"`
	RefusalPort uint16 `json:"refusal_port"`
	// Steer is the nat chain of the output hook, which accepts by default.
	Steer []NetworkRule `json:"steer"`
	// Seal is the filter chain that follows it, which drops by default.
	Seal []NetworkRule `json:"seal"`
}

// NetworkRule is one nftables rule. An empty field matches every packet.
type NetworkRule struct {
	// Addresses are destinations of one family, in order, with gaps between them.
	Addresses []AddressRange `json:"addresses,omitempty"`
	// Ports are TCP destination ports, in order, with gaps between them.
	Ports   []policy.PortRange `json:"ports,omitempty"`
	Verdict Verdict            `json:"verdict"`
	// To is where [Redirect] leads, in the family of Addresses.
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
