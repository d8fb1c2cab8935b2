package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func withEgress(rules ...Egress) *Policy {
	return &Policy{Capabilities: []CapabilityRule{{Name: NetworkWrite}, {Name: CacheAccess}}, Egress: rules}
}

// Validate must find a clash exactly where some route has rules of two protocols.
func TestValidateAgreesWithRoutesOnProtocolClashes(t *testing.T) {
	patterns := []HostPattern{
		"*", "*.example.com", "*.a.example.com", "a.example.com", "b.a.example.com", "example.com", "localhost",
		"203.0.113.0/24", "203.0.113.0/28", "203.0.113.9", "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "8.0.0.0/5", "169.254.169.254", "2001:db8::/32",
	}
	hosts := []Host{
		"example.org", "c.example.com", "c.a.example.com", "a.example.com", "b.a.example.com", "example.com", "localhost",
		"203.0.113.99", "203.0.113.1", "203.0.113.9", "10.9.9.9", "10.1.9.9", "10.1.2.3", "9.1.1.1", "169.254.169.254", "2001:db8::1",
	}
	random, clashes := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 3000
	for range rounds {
		p := withEgress()
		for i := range 2 + random.IntN(3) {
			first := uint16(1 + random.IntN(4))
			p.Egress = append(p.Egress, Egress{
				Name: fmt.Sprint(i), Protocol: []Protocol{HTTP, TCP, Redis}[random.IntN(3)], Private: random.IntN(4) == 0,
				Hosts: []HostRule{{Pattern: patterns[random.IntN(len(patterns))]}}, Ports: []PortRange{{first, first + uint16(random.IntN(3))}},
			})
		}
		decider, want := p.Decider(AssumedLayout()), false
		for _, host := range hosts {
			for port := range uint16(7) {
				route := decider.Route(host, port)
				want = want || slices.ContainsFunc(route.Rules, func(e *Egress) bool { return e.Protocol != route.Protocol })
			}
		}
		if problems := p.Validate(); want != (len(problems) > 0) {
			t.Fatalf("a clash is %v, and Validate returns %v for\n%#v", want, problems, p.Egress)
		}
		if want {
			clashes++
		}
	}
	if clashes < rounds/10 || clashes > rounds*9/10 {
		t.Errorf("%d of %d policies clash, so one side is hardly tested", clashes, rounds)
	}
}

// A bundle's policy comes from JSON, and has not been through the parsers.
func TestValidateRejectsNonCanonicalValues(t *testing.T) {
	web := func(host HostPattern, ports PortRange, protocol Protocol) *Policy {
		return withEgress(Egress{Hosts: []HostRule{{Pattern: host}}, Ports: []PortRange{ports}, Protocol: protocol})
	}
	for want, p := range map[string]*Policy{
		"must start with":   {Paths: []PathRule{{Kind: PathDeny, Path: "etc"}}},
		"is not clean":      {Paths: []PathRule{{Kind: PathScratch, Path: "./a/../b"}}},
		"has no list":       {Paths: []PathRule{{Kind: "hide", Path: "./a"}}},
		"unknown isolation": {Isolation: "none"},
		"unknown quota":     {Quotas: map[QuotaName]Limit{"ram": {Value: 1}}},
		"negative":          {Quotas: map[QuotaName]Limit{QuotaMemory: {Value: -1}}},
		"is not canonical":  web("Example.com", PortRange{1, 1}, HTTP),
		"empty port range":  web("example.com", PortRange{2, 1}, HTTP),
		"unknown protocol":  web("example.com", PortRange{1, 1}, "udp"),
	} {
		if problems := p.Validate(); len(problems) != 1 || !strings.Contains(problems[0].Error(), want) {
			t.Errorf("got %v, want %q", problems, want)
		}
	}
}

func BenchmarkValidateManyRules(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		p := withEgress()
		for i := range n {
			port := uint16(1 + i)
			p.Egress = append(p.Egress, Egress{
				Name: fmt.Sprint(i), Protocol: []Protocol{HTTP, TCP}[i%2], Ports: []PortRange{{port, port}},
				Hosts: []HostRule{{Pattern: AnyHost}, {Pattern: HostPattern(fmt.Sprintf("h%d.example.com", i))}},
			})
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if problems := p.Validate(); problems != nil {
					b.Fatal(problems[0])
				}
			}
		})
	}
}
