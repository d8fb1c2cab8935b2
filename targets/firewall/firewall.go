// Package firewall exports a policy as an nftables ruleset for a network namespace
// that has no gate, and so judges by address and port.
package firewall

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/addresses"
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

// The first two lines let the file be loaded again. Both chains pass the kernel's
// neighbour discovery, without which IPv6 has no link.
const ruleset = `table inet sbxc_export
delete table inet sbxc_export
table inet sbxc_export {
	chain output {
		type filter hook output priority 0; policy drop;
		oif "lo" accept
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit } accept
		ct direction reply ct state established,related accept
%s		meta l4proto tcp reject with tcp reset
		reject with icmpx admin-prohibited
	}

	chain input {
		type filter hook input priority 0; policy drop;
		iif "lo" accept
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert } accept
		ct direction reply ct state established,related accept
		ct state related accept
%s		meta l4proto tcp reject with tcp reset
	}

	chain forward {
		type filter hook forward priority 0; policy drop;
	}
}
`

// Export returns ruleset.nft. It reads no option.
func Export(p *policy.Policy, _ export.Options) (*export.Result, error) {
	l := ledger.New(p, policy.AssumedLayout())
	egress := l.Egress(true)
	named := egress.Named()
	egress.Nameless("a packet has no host name, so the port opens to every address that a name could have")
	var output, input bytes.Buffer
	for _, opening := range addresses.Open(egress.Policy) {
		fmt.Fprintf(&output, "\t\t%s accept\n", match(opening))
	}
	if named {
		output.WriteString("\t\tmeta l4proto { tcp, udp } th dport 53 accept\n")
		l.Lookups()
		l.Allows(export.DNS, "the resolver could be anywhere, so port 53 opens to every address", policy.Origin{}, ledger.Accesses("connect 10.0.0.1:53", "connect 169.254.169.254:53", "connect 240.0.0.1:53")...)
	}
	for _, rule := range p.Network.Listen {
		if line := fmt.Sprintf("\t\ttcp dport %d accept\n", rule.Port); !slices.Contains(strings.SplitAfter(input.String(), "\n"), line) {
			input.WriteString(line)
			l.Gap(export.Listen, "the port opens to all that can reach the namespace", rule.Origin, fmt.Sprintf("listen %d beyond the host's loopback", rule.Port))
		}
	}

	const why = "a ruleset judges only packets"
	l.Unconfined(why)
	l.Unfiltered(why)
	l.Inherits(why)
	l.Gap(export.Processes, why, policy.Origin{}, "signal the user's other processes")
	l.Isolation(policy.Process)
	l.Supervisor()
	l.Quotas(egress.Open())
	l.Note("the workload has a network namespace of its own, and no capability in it")
	header := l.Header("Usage: ip netns exec NAME nft -f ruleset.nft", "Never load it in the host's own namespace, which it would cut off.")
	return l.Close(export.File{Name: "ruleset.nft", Content: fmt.Appendf([]byte(header), ruleset, &output, &input)}), nil
}

func match(opening addresses.Opening) string {
	var spans, ports []string
	for _, r := range opening.Addresses.Ranges() {
		if prefix, ok := r.Prefix(); ok {
			spans = append(spans, prefix.String())
		} else {
			spans = append(spans, r.String())
		}
	}
	for _, r := range opening.Ports {
		ports = append(ports, r.String())
	}
	family := "ip6"
	if opening.IPv4 {
		family = "ip"
	}
	return fmt.Sprintf("tcp dport { %s } %s daddr {\n\t\t\t%s\n\t\t}", strings.Join(ports, ", "), family, strings.Join(spans, ",\n\t\t\t"))
}
