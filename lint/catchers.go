package lint

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// catchers are the domains of services that give anyone an address at which to collect data, at once and with
// no proof of who they are. A name beneath one passes from user to user, so no path or name makes it safe.
var catchers = []struct {
	kind    string
	domains []string
}{
	{"a request catcher", []string{
		"webhook.site", "requestbin.com", "requestbin.net", "requestcatcher.com", "requestrepo.com", "m.pipedream.net",
		"beeceptor.com", "hookbin.com", "postb.in", "mockbin.io", "oastify.com", "burpcollaborator.net", "interact.sh", "oast.pro",
		"oast.live", "oast.site", "oast.online", "oast.fun", "oast.me", "dnslog.cn", "ceye.io", "canarytokens.com", "ntfy.sh",
		"smee.io", "dnshook.site", "emailhook.site", "requestbin.io", "mockbin.org", "run.mocky.io", "dnslog.ink",
		"instances.httpworkbench.com", "canarytokens.org", "webhookrelay.com", "play.svix.com", "hkdk.events", "ptsv3.com",
		"requestinspector.com", "xss.ht",
	}},
	{"a paste site", []string{
		"pastebin.com", "paste.ee", "dpaste.com", "dpaste.org", "hastebin.com", "paste.rs", "rentry.co", "termbin.com", "sprunge.us",
		"ix.io", "0x0.st", "transfer.sh", "file.io", "gofile.io", "catbox.moe", "tmpfiles.org", "temp.sh", "filebin.net",
		"bashupload.com", "pastebin.pl", "paste.debian.net", "paste.ubuntu.com", "paste.centos.org", "paste.opensuse.org",
		"paste.mozilla.org", "bpa.st", "controlc.com", "ghostbin.com", "ghostbin.co", "justpaste.it", "pastes.io", "pastelink.net",
		"paste.sh", "pastee.dev", "pastecode.io", "pastetext.net", "snippet.host", "nekobin.com", "cl1p.net", "codeshare.io",
		"rentry.org", "privatebin.net", "zerobin.net", "x0.at", "ufile.io", "pixeldrain.com", "sendspace.com", "dropmefiles.com",
		"anonfiles.com", "uguu.se",
	}},
	{"a tunnel", []string{
		"ngrok.io", "ngrok.app", "ngrok.dev", "ngrok-free.app", "ngrok-free.dev", "trycloudflare.com", "loca.lt", "localtunnel.me",
		"serveo.net", "localhost.run", "lhr.life", "pinggy.link", "pinggy.io", "bore.pub", "devtunnels.ms", "share.zrok.io",
		"pagekite.me", "tunnelto.dev", "ngrok.pizza", "localto.net", "localtonet.com", "loclx.io", "ply.gg", "playit.plus", "srv.us",
		"tuns.sh", "tunnl.gg", "serveousercontent.com", "pinggy.online", "telebit.io", "loophole.site", "tunnelmole.net",
		"portmap.io", "portmap.host", "pktriot.net", "tunnel.pyjam.as", "opentunnel.xyz", "instatunnel.my", "lhr.rocks",
		"cpolar.top", "app.github.dev",
		"shares.zrok.io", "pinggy-free.link",
	}},
}

// catcherKind returns the kind of service that a host pattern lies in, or "".
func catcherKind(pattern policy.HostPattern) string {
	for _, c := range catchers {
		if inAnyDomain(string(pattern), c.domains) {
			return c.kind
		}
	}
	return ""
}

// inAnyDomain reports whether a name, which may start with a wildcard, is one of the domains or beneath one.
func inAnyDomain(name string, domains []string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool { return name == domain || strings.HasSuffix(name, "."+domain) })
}
