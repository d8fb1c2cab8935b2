package credstores

import (
	"path"
	"slices"
)

// Harmless are files that lie in a store, or are named like one, and hold no credential.
// An entry is a base name, which may contain a *, or the last two names of a path.
var Harmless = []string{
	"known_hosts", ".ssh/config", "*.pub", "allowed_signers",
	".env.example", ".env.sample", ".env.template", ".env.dist",
}

// names are the base names that suggest a credential in any directory. They cover every
// store whose Path starts with ./ or **/, and add names that are too common to be reported
// or denied without looking at the file.
var names = []string{
	".ssh", ".aws", ".gnupg", ".kube", ".env", ".env.*", ".netrc", ".pgpass", ".npmrc", ".pypirc",
	".git-credentials", ".vault-token", ".htpasswd", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
	"credentials", "credentials.json", "credentials.toml", "secrets.json", "secrets.y*ml",
	"token", "auth.json", "*.p12", "*.pfx", "*.jks", "*.kdbx", "*.tfstate",
}

// MatchesName reports whether a file or directory with this base name is likely to hold a
// credential, wherever it is.
func MatchesName(name string) bool {
	return !slices.Contains(Harmless, name) && slices.ContainsFunc(names, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // The patterns are constant and well formed.
		return matches
	})
}
