package lint

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var multiTenantHost = rule{
	Rule: Rule{
		Name:     "multi-tenant-host",
		Severity: Medium,
		Summary:  "Reaches a host on which anyone can have an account or a bucket.",
		Why:      "The workload can bring an attacker's own token, and store there what it reads.",
		Fix:      "Limit the rule to your own account with paths, or use a host name that is yours alone.",
	},
	family: reachingHost,
	check:  checkMultiTenantHost,
}

const (
	buckets  = "anyone can own a bucket"
	accounts = "anyone can own a repository"
	inboxes  = "anyone can collect what is posted"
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

// pinsTenant reports whether a pattern spells out an account before any wildcard.
func pinsTenant(pattern policy.URLPattern) bool {
	fixed, _, wild := strings.Cut(string(pattern), "*")
	spelt := names(fixed[:strings.LastIndex(fixed, "/")+1])
	for len(spelt) > 0 && slices.Contains([]string{"api", "v3", "v4", "repos", "orgs", "users", "projects", "services", "webhooks"}, spelt[0]) {
		spelt = spelt[1:]
	}
	return !wild || len(spelt) > 0
}

func checkMultiTenantHost(r *reach) []fault {
	return r.outletFaults(func(o outlet) (policy.Access, string) {
		witness, what := r.reachesKnown(o, multiTenantHosts)
		if what == "" && strings.HasPrefix(string(o.Pattern), "s3.") && strings.HasSuffix(string(o.Pattern), ".amazonaws.com") {
			witness, what = o.connect(o.host), buckets
		}
		if what == "" || o.rule.Paths != nil && !slices.ContainsFunc(o.rule.Paths, func(p policy.URLPattern) bool { return !pinsTenant(p) }) {
			return policy.Access{}, ""
		}
		return witness, "reaches a server on which " + what
	})
}
