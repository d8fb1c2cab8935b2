package systemd

import (
	"fmt"
	"slices"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/addresses"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// network writes the network settings, and reports whether the service shares the host's network.
func (u *unit) network() bool {
	u.section("Network")
	egress := u.Egress(false)
	if !egress.Open() && len(u.Policy.Network.Listen) == 0 {
		u.set("PrivateNetwork=yes")
		u.list("IPAddressDeny", "any")
		u.list("IPAddressAllow", "localhost")
		return false
	}
	named := egress.HasNames()
	egress.WidenNames("systemd cannot match host names, so every address that a name could resolve to is open")
	egress.Widen(export.Ports, "systemd filters by address alone", func(rule *policy.Egress) {
		rule.Ports = []policy.PortRange{{First: 1, Last: 65535}}
	})
	var open netipx.IPSetBuilder
	for _, opening := range addresses.Open(egress.Policy) {
		open.AddSet(opening.Addresses)
	}
	var allowed []string
	for _, prefix := range addresses.Set(&open).Prefixes() {
		allowed = append(allowed, prefix.String())
	}
	if named {
		allowed = append(allowed, "127.0.0.53")
		u.DNSUnrestricted()
		u.Note("names resolve through systemd-resolved at 127.0.0.53, or a public resolver; add any other to IPAddressAllow=")
	}
	local := egress.Policy.Decider(u.Layout).Route(policy.Localhost, 1).Decision.Effect == policy.Allow
	if local || len(u.Policy.Network.Listen) > 0 {
		allowed = append(allowed, "127.0.0.1", "::1")
	} else {
		u.Loss(export.Localhost, "the service shares the host's loopback, so loopback is blocked", policy.Origin{}, "connect to its own servers")
	}
	if named || len(u.Policy.Network.Listen) > 0 {
		u.GapIfDenied(export.Localhost, "an allowed address on the host's loopback is open on every port", policy.Origin{}, u.loopback(len(u.Policy.Network.Listen) > 0)...)
	}
	u.list("IPAddressDeny", "any")
	u.list("IPAddressAllow", allowed...)

	var ports []string
	for _, rule := range u.Policy.Network.Listen {
		ports = append(ports, fmt.Sprintf("tcp:%d", rule.Port))
	}
	slices.Sort(ports)
	u.list("SocketBindDeny", "any")
	u.list("SocketBindAllow", slices.Compact(ports)...)
	const shared = "the service shares the host's network"
	u.Gap(export.Listen, shared, policy.Origin{}, "listen on a port that the kernel picks, for any open address")
	u.Gap(export.Sockets, shared, policy.Origin{}, "connect to the host's abstract Unix sockets")
	if egress.Open() {
		u.Gap(export.Protocols, "systemd filters by address alone", policy.Origin{}, "send UDP to any open address")
	}
	u.Note("the host must have cgroup v2 with BPF; otherwise systemd only warns, and does not filter addresses")
	return true
}

// loopback returns connections to the loopback addresses that listening opens, or
// otherwise to the one that DNS opens.
func (u *unit) loopback(listens bool) []policy.Access {
	if listens {
		return gaps.Accesses("connect localhost:22", "connect localhost:1", "connect localhost:65535")
	}
	return gaps.Accesses("connect 127.0.0.53:22")
}
