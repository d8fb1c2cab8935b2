package kubernetes

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/addresses"
)

func (w *pod) networkPolicy() object {
	egress := w.Egress(true)
	named := egress.HasNames()
	egress.WidenNames("a NetworkPolicy cannot match host names, so the port is open to every address that a name could resolve to")
	var rules []egressRule
	for _, opening := range addresses.Open(egress.Policy) {
		var ports []policyPort
		for _, r := range opening.Ports {
			ports = append(ports, port("TCP", r))
		}
		rules = append(rules, egressRule{To: blocks(opening), Ports: ports})
	}
	if named {
		w.DNSUnrestricted()
		rules = append(rules, clusterDNS())
	}
	w.ListenDropped("no port of the pod is opened to the cluster; kubectl port-forward still reaches it")
	w.Gap(export.Localhost, "a NetworkPolicy cannot block traffic between a pod and its own node", policy.Origin{}, "connect to any port of the pod's node")
	w.Note("the cluster's network plugin must enforce NetworkPolicy, and no other NetworkPolicy may select the pod, because they are additive")
	return object{
		APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy", Metadata: metadata{Name: text(w.Name())},
		Spec: networkPolicySpec{PodSelector: labelSelector{w.labels()}, PolicyTypes: []text{"Ingress", "Egress"}, Egress: rules},
	}
}

func port(protocol text, r policy.PortRange) policyPort {
	entry := policyPort{Protocol: protocol, Port: r.First}
	if r.Last != r.First {
		entry.EndPort = r.Last
	}
	return entry
}

// blocks lists the allowed addresses. Where it is shorter, it returns one block of all
// addresses with exceptions instead.
func blocks(opening addresses.Opening) []peer {
	all := netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	if opening.IPv4 {
		all = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	var others netipx.IPSetBuilder
	others.AddPrefix(all)
	others.RemoveSet(opening.Addresses)
	var except []text
	for _, prefix := range addresses.Set(&others).Prefixes() {
		except = append(except, text(prefix.String()))
	}
	prefixes := opening.Addresses.Prefixes()
	if len(except) < len(prefixes) {
		return []peer{{IPBlock: &ipBlock{CIDR: text(all.String()), Except: except}}}
	}
	peers := make([]peer, len(prefixes))
	for i, prefix := range prefixes {
		peers[i].IPBlock = &ipBlock{CIDR: text(prefix.String())}
	}
	return peers
}

func clusterDNS() egressRule {
	dns := policy.PortRange{First: 53, Last: 53}
	return egressRule{
		To: []peer{{
			NamespaceSelector: &labelSelector{map[string]text{"kubernetes.io/metadata.name": "kube-system"}},
			PodSelector:       &labelSelector{map[string]text{"k8s-app": "kube-dns"}},
		}},
		Ports: []policyPort{port("UDP", dns), port("TCP", dns)},
	}
}
