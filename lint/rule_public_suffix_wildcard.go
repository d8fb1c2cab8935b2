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
		Summary:  "A host wildcard covers names that anyone can register.",
		Why:      "An attacker can get a matching name in minutes, so the rule is no safer than allowing the whole internet.",
		Fix:      "List the hosts, or put the wildcard under a domain that you own.",
	},
	family: egressFamily,
	check:  checkPublicSuffixWildcard,
}

// nestedSuffixes are public suffixes under a domain that is not one itself. The publicsuffix
// package can look up a name, but cannot list the suffixes under it.
var nestedSuffixes = []string{
	"s3.amazonaws.com", "s3.us-east-1.amazonaws.com", "s3.us-west-2.amazonaws.com", "s3.eu-west-1.amazonaws.com",
	"s3.eu-central-1.amazonaws.com", "blob.core.windows.net", "lambda-url.us-east-1.on.aws", "a.run.app",
	"global.ssl.fastly.net", "cloudapp.azure.com", "storage.yandexcloud.net",
}

// isPublicSuffix reports whether the names directly under a domain have different owners.
func isPublicSuffix(domain string) bool {
	suffix, icann := publicsuffix.PublicSuffix(exampleName + "." + domain)
	// PublicSuffix returns a top-level name that is not on the list, such as "internal", as its own
	// suffix.
	return len(suffix) >= len(domain) && (icann || strings.Contains(suffix, "."))
}

func checkPublicSuffixWildcard(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		domain, wild := h.Pattern.Domain()
		if !wild {
			return policy.Access{}, ""
		}
		if isPublicSuffix(domain) {
			return h.connect(h.host), "matches names that anyone can register"
		}
		for _, suffix := range nestedSuffixes {
			if host := policy.Host(exampleName + "." + suffix); h.matches(host) && a.allows(h.connect(host)) {
				return h.connect(host), "matches names that anyone can register, under " + suffix
			}
		}
		return policy.Access{}, ""
	})
}
