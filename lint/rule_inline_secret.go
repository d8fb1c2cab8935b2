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
		Summary:  "Holds a credential in its own text.",
		Why:      "Everyone who can read the repository or a bundle has it, and so has the workload.",
		Fix:      "Revoke the credential, and take its successor from a secret block.",
	},
	check: checkInlineSecret,
}

// inlineValue is a credential in the text of a policy.
type inlineValue struct {
	cause
	value string
}

func findInlineSecrets(p *policy.Policy) []inlineValue {
	var found []inlineValue
	for _, set := range p.Env.Set {
		if value := credentialIn(set.Value); value != "" {
			found = append(found, inlineValue{cause{"env.set " + set.Name, set.Origin}, value})
		} else if namesCredential(set.Name) && looksChosenAtRandom(set.Value) {
			found = append(found, inlineValue{cause{"env.set " + set.Name, set.Origin}, set.Value})
		}
	}
	for _, secret := range p.Secrets {
		for _, argument := range secret.Command {
			if value := credentialIn(argument); value != "" {
				found = append(found, inlineValue{cause{fmt.Sprintf("the command of secret %q", secret.Name), secret.Origin}, value})
			}
		}
	}
	return found
}

// credentialIn finds what has the shape of a credential under any name.
func credentialIn(text string) string {
	if strings.Contains(text, "PRIVATE KEY-----") {
		return text
	}
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune(" \t\n\"'=", c) }) {
		if len(word) >= 20 && looksChosenAtRandom(word) &&
			slices.ContainsFunc(credentialPrefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) }) {
			return word
		}
		if _, rest, isURL := strings.Cut(word, "://"); isURL {
			authority, _, _ := strings.Cut(rest, "/")
			login, _, hasLogin := strings.Cut(authority, "@")
			if _, password, _ := strings.Cut(login, ":"); hasLogin && looksChosenAtRandom(password) {
				return password
			}
		}
	}
	return ""
}

// looksChosenAtRandom tells a credential from a path, a setting or a stand-in.
func looksChosenAtRandom(value string) bool {
	lower := strings.ToLower(value)
	standIn := slices.ContainsFunc([]string{"dummy", "fake", "placeholder", "changeme", "xxxx"}, func(word string) bool {
		return strings.Contains(lower, word)
	})
	if len(value) < 8 || standIn || strings.ContainsAny(value[:1], "/.~$") || strings.Contains(value, "://") {
		return false
	}
	return strings.ContainsAny(value, "0123456789") || len(value) >= 16 && lower != value
}

func checkInlineSecret(r *reach) []fault {
	var faults []fault
	for _, v := range r.inlineSecrets() {
		faults = append(faults, fault{cause: v.cause, message: v.entry + " holds what looks like a credential"})
	}
	return faults
}
