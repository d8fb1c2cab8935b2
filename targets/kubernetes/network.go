package kubernetes

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/addresses"
	"github.com/sbxc/sbxc/targets/internal/yaml"
)

func (w *pod) networkPolicy() yaml.Map {
	egress := w.Egress(true)
	named := egress.Named()
	egress.Nameless("a NetworkPolicy has no host names, so the port opens to every address that a name could have")
	rules := yaml.List{}
	for _, opening := range addresses.Open(egress.Policy) {
		var ports yaml.List
		for _, r := range opening.Ports {
			ports = append(ports, port("TCP", r))
		}
		rules = append(rules, yaml.Map{yaml.Of("to", blocks(opening)), yaml.Of("ports", ports)})
	}
	if named {
		w.Lookups()
		rules = append(rules, clusterDNS())
	}
	w.Unpublished("no port of the pod is opened to the cluster; kubectl port-forward still reaches it")
	w.Gap(export.Localhost, "a NetworkPolicy cannot block traffic between a pod and its own node", policy.Origin{}, "connect to any port of the pod's node")
	w.Note("the cluster's network plugin enforces NetworkPolicy, and no other policy selects the pod, since they add up")
	return append(object("networking.k8s.io/v1", "NetworkPolicy", w.Name()), yaml.Of("spec", yaml.Map{
		yaml.Of("podSelector", yaml.Map{yaml.Of("matchLabels", w.labels())}),
		yaml.Of("policyTypes", yaml.Texts("Ingress", "Egress")),
		yaml.Of("egress", rules),
	}))
}

func port(protocol string, r policy.PortRange) yaml.Map {
	entry := yaml.Map{yaml.Of("protocol", yaml.Text(protocol)), yaml.Of("port", yaml.Int(r.First))}
	if r.Last != r.First {
		entry = append(entry, yaml.Of("endPort", yaml.Int(r.Last)))
	}
	return entry
}

// blocks lists the addresses, or all but the others where that is shorter.
func blocks(opening addresses.Opening) yaml.List {
	block := func(prefix netip.Prefix, except ...string) yaml.Node {
		return yaml.Map{yaml.Of("ipBlock", yaml.Map{yaml.Of("cidr", yaml.Text(prefix.String())), yaml.Of("except", yaml.Texts(except...))})}
	}
	all := netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	if opening.IPv4 {
		all = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	var others netipx.IPSetBuilder
	others.AddPrefix(all)
	others.RemoveSet(opening.Addresses)
	var except []string
	for _, prefix := range addresses.Set(&others).Prefixes() {
		except = append(except, prefix.String())
	}
	prefixes := opening.Addresses.Prefixes()
	if len(except) < len(prefixes) {
		return yaml.List{block(all, except...)}
	}
	list := make(yaml.List, len(prefixes))
	for i, prefix := range prefixes {
		list[i] = block(prefix)
	}
	return list
}

func clusterDNS() yaml.Map {
	labelled := func(key, value string) yaml.Map {
		return yaml.Map{yaml.Of("matchLabels", yaml.Map{yaml.Of(key, yaml.Text(value))})}
	}
	dns := policy.PortRange{First: 53, Last: 53}
	return yaml.Map{
		yaml.Of("to", yaml.List{yaml.Map{
			yaml.Of("namespaceSelector", labelled("kubernetes.io/metadata.name", "kube-system")),
			yaml.Of("podSelector", labelled("k8s-app", "kube-dns")),
		}}),
		yaml.Of("ports", yaml.List{port("UDP", dns), port("TCP", dns)}),
	}
}
