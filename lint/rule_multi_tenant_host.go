package lint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var multiTenantHost = rule{
	Rule: Rule{
		Name:     "multi-tenant-host",
		Severity: Medium,
		Summary:  "The workload can connect to a host on which anyone can have an account or a bucket.",
		Why:      "It can log in with an attacker's token and upload what it reads.",
		Fix:      "Limit the rule to your own account with paths, or use a host name that only you control.",
	},
	family: egressFamily,
	check:  checkMultiTenantHost,
}

const (
	buckets  = "anyone can own a bucket"
	accounts = "anyone can own a repository"
	inboxes  = "anyone can receive posted data"
)

var multiTenantHosts = []knownHost{
	{"s3.amazonaws.com", buckets}, {"storage.googleapis.com", buckets}, {"*.storage.googleapis.com", buckets},
	{"www.googleapis.com", buckets}, {"*.r2.cloudflarestorage.com", buckets}, {"*.backblazeb2.com", buckets},
	{"content.dropboxapi.com", buckets},
	{"github.com", accounts}, {"api.github.com", accounts}, {"gist.github.com", accounts}, {"uploads.github.com", accounts},
	{"raw.githubusercontent.com", accounts}, {"gitlab.com", accounts}, {"bitbucket.org", accounts},
	{"codeberg.org", accounts}, {"dev.azure.com", accounts},
	{"pastebin.com", inboxes}, {"webhook.site", inboxes}, {"discord.com", inboxes}, {"slack.com", inboxes},
	{"hooks.slack.com", inboxes}, {"api.telegram.org", inboxes}, {"docs.google.com", inboxes},
	{"script.google.com", inboxes}, {"sentry.io", inboxes}, {"*.ingest.sentry.io", inboxes},
	{"www.google-analytics.com", inboxes},
}

// namesAccount reports whether a URL pattern names an account before its first wildcard.
func namesAccount(pattern policy.URLPattern) bool {
	fixed, _, wild := strings.Cut(string(pattern), "*")
	segments := splitPath(fixed[:strings.LastIndex(fixed, "/")+1])
	for len(segments) > 0 && slices.Contains([]string{"api", "v3", "v4", "repos", "orgs", "users", "projects", "services", "webhooks"}, segments[0]) {
		segments = segments[1:]
	}
	return !wild || len(segments) > 0
}

func checkMultiTenantHost(a *analysis) []violation {
	var violations []violation
	for _, h := range a.egressHosts {
		witness, description := a.findKnownHost(h, multiTenantHosts)
		if description == "" && strings.HasPrefix(string(h.Pattern), "s3.") && strings.HasSuffix(string(h.Pattern), ".amazonaws.com") {
			witness, description = h.connect(h.host), buckets
		}
		v := violation{cause: h.cause(), witness: cmp.Or(witness, h.connect(h.host))}
		if kind := catcherKind(h.Pattern); kind != "" {
			v.severity, v.message = High, v.entry+" reaches "+kind+" that anyone can own"
			v.fix = "Remove the host. Send the data to a server that only you control."
		} else if description != "" && (h.rule.Paths == nil || slices.ContainsFunc(h.rule.Paths, func(p policy.URLPattern) bool { return !namesAccount(p) })) {
			v.message = v.entry + " reaches a server on which " + description
		} else {
			continue
		}
		violations = append(violations, v)
	}
	return violations
}
