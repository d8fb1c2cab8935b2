package lint

import "github.com/sbxc/sbxc/policy"

var egressFilterBypass = rule{
	Rule: Rule{
		Name:     "egress-filter-bypass",
		Severity: High,
		Summary:  "The workload can connect to a DNS resolver, a proxy or a tunnel service.",
		Why:      "Such a server forwards data to any other, so the list of allowed hosts no longer limits anything.",
		Fix:      "Remove the host. The egress proxy resolves granted names itself, and uses the host's upstream proxy.",
	},
	family: egressFamily,
	check:  checkEgressFilterBypass,
}

const (
	resolver = "a public DNS resolver, which forwards any query to the domain's owner"
	proxy    = "a proxy, which fetches any URL"
	tunnel   = "a tunnel service, which can forward to anyone's machine"
)

var relays = []knownHost{
	{"dns.google", resolver}, {"dns.google.com", resolver}, {"8.8.8.8", resolver}, {"8.8.4.4", resolver},
	{"2001:4860:4860::8888", resolver}, {"cloudflare-dns.com", resolver}, {"mozilla.cloudflare-dns.com", resolver},
	{"one.one.one.one", resolver}, {"1.1.1.1", resolver}, {"1.0.0.1", resolver}, {"2606:4700:4700::1111", resolver},
	{"dns.quad9.net", resolver}, {"9.9.9.9", resolver}, {"doh.opendns.com", resolver}, {"208.67.222.222", resolver},
	{"dns.nextdns.io", resolver}, {"dns.adguard-dns.com", resolver}, {"dns.alidns.com", resolver},

	{"r.jina.ai", proxy}, {"corsproxy.io", proxy}, {"api.allorigins.win", proxy}, {"web.archive.org", proxy},
	{"translate.google.com", proxy}, {"*.translate.goog", proxy}, {"images.weserv.nl", proxy},
	{"*.nip.io", proxy}, {"*.sslip.io", proxy},

	{"connect.ngrok-agent.com", tunnel}, {"*.ngrok.io", tunnel}, {"*.ngrok.app", tunnel}, {"*.ngrok-free.app", tunnel},
	{"*.trycloudflare.com", tunnel}, {"region1.v2.argotunnel.com", tunnel}, {"*.devtunnels.ms", tunnel},
	{"localtunnel.me", tunnel}, {"*.loca.lt", tunnel}, {"serveo.net", tunnel}, {"localhost.run", tunnel},
	{"bore.pub", tunnel}, {"controlplane.tailscale.com", tunnel},
}

var relayPorts = []knownPort{
	{policy.PortRange{First: 53, Last: 53}, "a DNS port, where a resolver forwards any query to the domain's owner"},
	{policy.PortRange{First: 853, Last: 853}, "a DNS port, where a resolver forwards any query to the domain's owner"},
	{policy.PortRange{First: 1080, Last: 1080}, "the usual port of a SOCKS proxy"},
	{policy.PortRange{First: 3128, Last: 3128}, "the usual port of an HTTP proxy"},
	{policy.PortRange{First: 9050, Last: 9050}, "the usual port of Tor"},
}

func checkEgressFilterBypass(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		if witness, description := a.findKnownHost(h, relays); description != "" {
			return witness, "reaches " + description
		}
		return a.findKnownPort(h, relayPorts)
	})
}
