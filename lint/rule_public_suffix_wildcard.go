package lint

import (
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/sbxc/sbxc/policy"
)

var publicSuffixWildcard = rule{
	Rule: Rule{
		Name:     "public-suffix-wildcard",
		Severity: High,
		Summary:  "Has a wildcard over names that anyone can register.",
		Why:      "An attacker takes a name beneath it in minutes, so the rule is as open as the whole internet.",
		Fix:      "Name the hosts, or put the wildcard beneath a name that you own.",
	},
	family: reachingHost,
	check:  checkPublicSuffixWildcard,
}

// nestedSuffixes are public suffixes beneath a domain that is not one itself. The
// list can be asked about a name, but not about what lies beneath it.
var nestedSuffixes = []string{
	"s3.amazonaws.com", "s3.us-east-1.amazonaws.com", "s3.us-west-2.amazonaws.com", "s3.eu-west-1.amazonaws.com",
	"s3.eu-central-1.amazonaws.com", "blob.core.windows.net", "lambda-url.us-east-1.on.aws", "a.run.app",
	"global.ssl.fastly.net", "cloudapp.azure.com", "storage.yandexcloud.net",
}

// openToAnyone reports whether the names directly beneath a domain have different owners.
func openToAnyone(domain string) bool {
	suffix, icann := publicsuffix.PublicSuffix(anyName + "." + domain)
	// A name that the list lacks, such as "internal", is given as its own suffix.
	return len(suffix) >= len(domain) && (icann || strings.Contains(suffix, "."))
}

func checkPublicSuffixWildcard(r *reach) []fault {
	return r.outletFaults(func(o outlet) (policy.Access, string) {
		domain, wild := o.Pattern.Domain()
		if !wild {
			return policy.Access{}, ""
		}
		if openToAnyone(domain) {
			return o.connect(o.host), "matches names that anyone can register"
		}
		for _, suffix := range nestedSuffixes {
			if host := policy.Host(anyName + "." + suffix); o.spans(host) && r.allows(o.connect(host)) {
				return o.connect(host), "matches names that anyone can register, beneath " + suffix
			}
		}
		return policy.Access{}, ""
	})
}
