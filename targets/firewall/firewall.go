// Package firewall exports a policy as an nftables ruleset for a network namespace that
// has no egress proxy. The ruleset filters by address and port only.
package firewall

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/addresses"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// ruleset is the template of the file. Its first two lines make it safe to load again. The
// input and output chains accept neighbour discovery, without which IPv6 does not work.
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

// Export returns ruleset.nft. It uses none of the options.
func Export(p *policy.Policy, _ export.Options) (*export.Result, error) {
	rec := gaps.New(p, policy.AssumedLayout())
	egress := rec.Egress(true)
	named := egress.HasNames()
	egress.WidenNames("a packet has no host name, so the port is open to every address that a name could resolve to")
	var output, input bytes.Buffer
	for _, opening := range addresses.Open(egress.Policy) {
		fmt.Fprintf(&output, "\t\t%s accept\n", match(opening))
	}
	if named {
		output.WriteString("\t\tmeta l4proto { tcp, udp } th dport 53 accept\n")
		rec.DNSUnrestricted()
		rec.GapIfDenied(export.DNS, "the resolver could be anywhere, so port 53 is open to every address", policy.Origin{}, gaps.Accesses("connect 10.0.0.1:53", "connect 169.254.169.254:53", "connect 240.0.0.1:53")...)
	}
	for _, rule := range p.Network.Listen {
		if line := fmt.Sprintf("\t\ttcp dport %d accept\n", rule.Port); !slices.Contains(strings.SplitAfter(input.String(), "\n"), line) {
			input.WriteString(line)
			rec.Gap(export.Listen, "the port is open to anything that can reach the namespace", rule.Origin, fmt.Sprintf("listen %d beyond the host's loopback", rule.Port))
		}
	}

	const why = "a ruleset filters only packets"
	rec.FilesUnrestricted(why)
	rec.SyscallsUnrestricted(why)
	rec.EnvInherited(why)
	rec.Gap(export.Processes, why, policy.Origin{}, "signal the user's other processes")
	rec.Isolation(policy.Process)
	rec.SupervisorFeatures()
	rec.Quotas(egress.Open())
	rec.Note("the workload must have its own network namespace, and no capabilities in it")
	header := rec.Header("Usage: ip netns exec NAME nft -f ruleset.nft", "Never load it in the host's own namespace, which it would cut off.")
	return rec.Result(export.File{Name: "ruleset.nft", Content: fmt.Appendf([]byte(header), ruleset, &output, &input)}), nil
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
