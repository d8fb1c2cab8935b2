package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var inlineSecret = rule{
	Rule: Rule{
		Name:     "inline-secret",
		Severity: High,
		Summary:  "The text of the policy contains a credential.",
		Why:      "Everyone who can read the repository or a bundle has the credential, and so does the workload.",
		Fix:      "Revoke the credential, and supply its replacement through a secret block.",
	},
	check: checkInlineSecret,
}

// inlineCredential is a credential that is written in the text of a policy.
type inlineCredential struct {
	cause
	value string
}

func findInlineSecrets(p *policy.Policy) []inlineCredential {
	var found []inlineCredential
	for _, set := range p.Env.Set {
		if value := credentialIn(set.Value); value != "" {
			found = append(found, inlineCredential{cause{"env.set " + set.Name, set.Origin}, value})
		} else if isCredentialName(set.Name) && looksRandom(set.Value) {
			found = append(found, inlineCredential{cause{"env.set " + set.Name, set.Origin}, set.Value})
		}
	}
	for _, secret := range p.Secrets {
		for _, argument := range secret.Command {
			if value := credentialIn(argument); value != "" {
				found = append(found, inlineCredential{cause{fmt.Sprintf("the command of secret %q", secret.Name), secret.Origin}, value})
			}
		}
	}
	return found
}

// credentialIn returns the part of text that has the format of a credential, or "".
func credentialIn(text string) string {
	if strings.Contains(text, "PRIVATE KEY-----") {
		return text
	}
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune(" \t\n\"'=", c) }) {
		if len(word) >= 20 && looksRandom(word) &&
			slices.ContainsFunc(credentialPrefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) }) {
			return word
		}
		if _, rest, isURL := strings.Cut(word, "://"); isURL {
			authority, _, _ := strings.Cut(rest, "/")
			login, _, hasLogin := strings.Cut(authority, "@")
			if _, password, _ := strings.Cut(login, ":"); hasLogin && looksRandom(password) {
				return password
			}
		}
	}
	return ""
}

// looksRandom distinguishes a credential from a path, a setting or a placeholder.
func looksRandom(value string) bool {
	lower := strings.ToLower(value)
	placeholder := slices.ContainsFunc([]string{"dummy", "fake", "placeholder", "changeme", "xxxx"}, func(word string) bool {
		return strings.Contains(lower, word)
	})
	if len(value) < 8 || placeholder || strings.ContainsAny(value[:1], "/.~$") || strings.Contains(value, "://") {
		return false
	}
	return strings.ContainsAny(value, "0123456789") || len(value) >= 16 && lower != value
}

func checkInlineSecret(a *analysis) []violation {
	var violations []violation
	for _, v := range a.inlineSecrets() {
		violations = append(violations, violation{cause: v.cause, message: v.entry + " contains what looks like a credential"})
	}
	return violations
}
