package lint

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// catchers are the domains of services that give anyone an address at which to collect data, at once and with
// no proof of who they are. A name beneath one passes from user to user, so no path or name makes it safe.
var catchers = map[string][]string{
	"a request catcher": {
		"webhook.site", "requestbin.com", "requestbin.net", "requestcatcher.com", "requestrepo.com", "m.pipedream.net", "beeceptor.com",
		"hookbin.com", "postb.in", "mockbin.io", "oastify.com", "burpcollaborator.net", "interact.sh", "oast.pro", "oast.live",
		"oast.site", "oast.online", "oast.fun", "oast.me", "dnslog.cn", "ceye.io", "canarytokens.com", "ntfy.sh", "smee.io",
	},
	"a paste site": {
		"pastebin.com", "paste.ee", "dpaste.com", "dpaste.org", "hastebin.com", "paste.rs", "rentry.co", "termbin.com", "sprunge.us", "ix.io",
		"0x0.st", "transfer.sh", "file.io", "gofile.io", "catbox.moe", "tmpfiles.org", "temp.sh", "filebin.net", "bashupload.com",
	},
	"a tunnel": {
		"ngrok.io", "ngrok.app", "ngrok.dev", "ngrok-free.app", "ngrok-free.dev", "trycloudflare.com", "loca.lt", "localtunnel.me", "serveo.net",
		"localhost.run", "lhr.life", "pinggy.link", "pinggy.io", "bore.pub", "devtunnels.ms", "share.zrok.io", "pagekite.me", "tunnelto.dev",
	},
}

// catcherKind returns the kind of service that a host pattern lies in, or "".
func catcherKind(pattern policy.HostPattern) string {
	for kind, domains := range catchers {
		if inAnyDomain(string(pattern), domains) {
			return kind
		}
	}
	return ""
}

// inAnyDomain reports whether a name, which may start with a wildcard, is one of the domains or beneath one.
func inAnyDomain(name string, domains []string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool { return name == domain || strings.HasSuffix(name, "."+domain) })
}
