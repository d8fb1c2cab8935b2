package nftables_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go4.org/netipx"
	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/nftables"
)

func reachesProxy(set *bundle.Ruleset, addr netip.Addr, port uint16) bool {
	for _, rule := range set.Steer {
		if slices.ContainsFunc(rule.Addresses, func(r bundle.AddressRange) bool { return netipx.IPRangeFrom(r.First, r.Last).Contains(addr) }) &&
			(rule.Ports == nil || slices.ContainsFunc(rule.Ports, func(r policy.PortRange) bool { return r.Contains(port) })) {
			return rule.To.Port() == set.GatePort
		}
	}
	return false
}

func TestRulesetAgreesWithDecide(t *testing.T) {
	patterns := []policy.HostPattern{
		"*", "::/0", "localhost", "a.example.com", "8.0.0.0/6", "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "169.254.0.0/16", "169.254.7.7",
		"192.0.0.0/8", "203.0.113.0/24", "203.0.113.128/25", "127.0.0.0/8", "240.0.0.0/4", "2001:db8::/32", "fc00::/7", "fd00:1::/32", "2002::/16", "64:ff9b::/96",
	}
	var edges []netip.Addr
	addEdges := func(prefix netip.Prefix) {
		last := netipx.PrefixLastIP(prefix)
		for _, addr := range []netip.Addr{prefix.Addr().Prev(), prefix.Addr(), last, last.Next()} {
			if b := addr.AsSlice(); addr.Is4() {
				edges = append(edges, addr, netip.AddrFrom16([16]byte{0x20, 2, b[0], b[1], b[2], b[3], 9}), netip.MustParseAddr("64:ff9b::"+addr.String()))
			} else if addr.IsValid() {
				edges = append(edges, addr)
			}
		}
	}
	for _, pattern := range patterns {
		if prefix, ok := pattern.Prefix(); ok {
			addEdges(prefix)
		}
	}
	for _, special := range policy.SpecialRanges() {
		addEdges(special.Prefix)
	}
	edges = append(edges, netip.MustParseAddr("127.0.0.1"))
	hosts := rapid.Map(rapid.SampledFrom(patterns), func(p policy.HostPattern) policy.HostRule { return policy.HostRule{Pattern: p} })
	ports := rapid.SampledFrom([]policy.PortRange{{First: 80, Last: 80}, {First: 81, Last: 443}, {First: 443, Last: 443}, {First: 400, Last: 65535}})
	rules := rapid.Custom(func(t *rapid.T) policy.Egress {
		return policy.Egress{
			Protocol: policy.TCP, Private: rapid.Bool().Draw(t, "private"),
			Hosts: rapid.SliceOfN(hosts, 1, 3).Draw(t, "hosts"), Ports: rapid.SliceOfN(ports, 1, 2).Draw(t, "ports"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		p := &policy.Policy{Egress: rapid.SliceOfN(rules, 1, 4).Draw(t, "egress")}
		p.Network.Deny = rapid.SliceOfN(hosts, 0, 2).Draw(t, "deny")
		set, decider := nftables.Compile(p).Ruleset, p.Decider(policy.AssumedLayout())
		for _, port := range []uint16{79, 80, 81, 443, 65535} {
			for _, addr := range edges {
				if want := decider.Route(policy.HostOf(addr), port).Decision.Effect != policy.Deny; !set.Names.Contains(addr) && reachesProxy(set, addr, port) != want {
					t.Fatalf("%s port %d: granted is %t, and the ruleset disagrees", addr, port, want)
				}
			}
			if decider.Route("a.example.com", port).Decision.Effect != policy.Deny && !reachesProxy(set, set.Names.Addr().Next(), port) {
				t.Fatalf("a granted name does not reach the egress proxy on port %d", port)
			}
		}
	})
}

func TestOverlappingRangesAreMerged(t *testing.T) {
	text := string(nftables.Render(nftables.Compile(netlab.Policy(t, `
		capabilities = ["full_network"]
		egress "a" {
			hosts = ["203.0.113.0/25", "203.0.113.64/26", "203.0.113.7"]
			ports = [80, "81-90"]
		}
		egress "b" {
			hosts = ["203.0.113.128/25"]
			ports = ["80-90", 85]
		}`))))
	if want := `ip daddr 203.0.113.0/24 tcp dport 80-90 dnat ip to 240.0.0.1:1 comment "egress a, b"`; !strings.Contains(text, want) {
		t.Errorf("no line %s in\n%s", want, text)
	}
}

func TestNoEgressNeedsNoRuleset(t *testing.T) {
	plan := nftables.Compile(&policy.Policy{
		Egress:  []policy.Egress{{Name: "empty", Ports: []policy.PortRange{{First: 443, Last: 443}}}},
		Network: policy.Network{Listen: []policy.ListenRule{{Port: 9000}, {Port: 3000}, {Port: 9000}}},
	})
	if plan.Ruleset != nil || !slices.Equal(plan.Listen, []uint16{3000, 9000}) {
		t.Errorf("got %+v", plan)
	}
}

func TestNamesAvoidTheAddressesThatAPolicyWrites(t *testing.T) {
	for _, c := range []struct{ hosts, deny, want string }{
		{`"a.example.com"`, "", "28.147.0.0/16"},
		{`"*", "0.0.0.0/0", "10.0.0.0/8"`, "", "28.147.0.0/16"},
		{`"a.example.com", "28.147.0.1"`, "", "22.147.0.0/16"},
		{`"a.example.com", "::ffff:28.147.0.1"`, "", "22.147.0.0/16"},
		{`"*"`, `"28.0.0.0/8", "22.147.255.255"`, "7.147.0.0/16"},
		{`"a.example.com", "0.0.0.0/1"`, "", "241.0.0.0/8"},
	} {
		p := netlab.Policy(t, fmt.Sprintf("capabilities = [\"full_network\"]\negress \"e\" { hosts = [%s] }\nnetwork { deny = [%s] }", c.hosts, c.deny))
		if got := nftables.Compile(p).Ruleset.Names; got.String() != c.want {
			t.Errorf("hosts %s and deny %s put names in %s, not in %s", c.hosts, c.deny, got, c.want)
		}
	}
}

func TestRecompileKeepsOnlyTheReservedRange(t *testing.T) {
	p := netlab.Policy(t, "capabilities = [\"full_network\"]\negress \"e\" { hosts = [\"a.example.com\"] }")
	for stored, want := range map[string]string{"241.0.0.0/8": "241.0.0.0/8", "10.0.0.0/8": "28.147.0.0/16"} {
		plan := nftables.Recompile(p, bundle.Network{Ruleset: &bundle.Ruleset{Names: netip.MustParsePrefix(stored)}})
		if plan.Ruleset.Names.String() != want {
			t.Errorf("%s became %s", stored, plan.Ruleset.Names)
		}
	}
}
