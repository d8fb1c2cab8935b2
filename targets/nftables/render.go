package nftables

import (
	"bytes"
	"fmt"
	"strings"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/compile/bundle"
)

// Render returns a plan's ruleset in the syntax of nft -f.
//
// Deprecated: Use [github.com/sbxc/sbxc/compile.Compile], and read the bundle's
// NetworkText field.
func Render(plan bundle.Network) []byte {
	if plan.Ruleset == nil {
		return []byte("# No egress is granted. The sandbox has only its own loopback, and needs no rules.\n")
	}
	var sets, chains bytes.Buffer
	chain := func(name, header string, rules []bundle.NetworkRule) {
		fmt.Fprintf(&chains, "\tchain %s {\n\t\t%s\n", name, header)
		for i, rule := range rules {
			fmt.Fprintf(&chains, "\t\t%s\n", renderRule(&sets, fmt.Sprintf("%s%d", name, i), rule))
		}
		chains.WriteString("\t}\n")
	}
	chain("steer", "type nat hook output priority -100; policy accept;", plan.Ruleset.Steer)
	chains.WriteString("\n")
	chain("seal", "type filter hook output priority 0; policy drop;", plan.Ruleset.Seal)
	return fmt.Appendf(nil, "# For the sandbox's own network namespace only: it cuts any other off.\n"+
		"# Port %d is the gate, and port %d records a denial. Names resolve into %s.\ntable inet sbxc {\n%s%s}\n",
		plan.Ruleset.GatePort, plan.Ruleset.RefusalPort, plan.Ruleset.Names, &sets, &chains)
}

// renderRule returns a rule's line, and declares the sets that it needs.
func renderRule(sets *bytes.Buffer, name string, rule bundle.NetworkRule) string {
	operand := func(suffix, kind string, elements []string) string {
		if len(elements) == 1 {
			return elements[0]
		}
		fmt.Fprintf(sets, "\tset %s_%s {\n\t\ttype %s\n\t\tflags interval\n\t\telements = {\n\t\t\t%s\n\t\t}\n\t}\n\n",
			name, suffix, kind, strings.Join(elements, ",\n\t\t\t"))
		return "@" + name + "_" + suffix
	}
	var words []string
	family, kind := "ip6", "ipv6_addr"
	if len(rule.Addresses) > 0 {
		if rule.Addresses[0].First.Is4() {
			family, kind = "ip", "ipv4_addr"
		}
		var elements []string
		for _, r := range rule.Addresses {
			elements = append(elements, renderRange(r))
		}
		words = append(words, family, "daddr", operand("addresses", kind, elements))
	}
	if len(rule.Ports) > 0 {
		var elements []string
		for _, r := range rule.Ports {
			elements = append(elements, r.String())
		}
		words = append(words, "tcp dport", operand("ports", "inet_service", elements))
	}
	switch rule.Verdict {
	case bundle.Accept:
		words = append(words, "accept")
	case bundle.Redirect:
		words = append(words, "dnat", family, "to", rule.To.String())
	default:
		words = append(words, "reject with icmpx admin-prohibited")
	}
	return fmt.Sprintf(`%s comment "%s"`, strings.Join(words, " "), sanitize(rule.Comment))
}

func renderRange(r bundle.AddressRange) string {
	if r.First == r.Last {
		return r.First.String()
	}
	whole := netipx.IPRangeFrom(r.First, r.Last)
	if prefix, ok := whole.Prefix(); ok {
		return prefix.String()
	}
	return whole.String()
}
