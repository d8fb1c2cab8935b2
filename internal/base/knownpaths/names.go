package knownpaths

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// Harmless are files that lie in a store, or are named like one, and hold no credential.
// An entry is a base name, which may contain a *, or the last two names of a path.
var Harmless = []string{
	"known_hosts", ".ssh/config", "*.pub", "allowed_signers",
	".env.example", ".env.sample", ".env.template", ".env.dist", ".dev.vars.example",
}

// suspectNames suggest a credential in any directory, but are too common to be reported or
// denied without looking at the file.
var suspectNames = []string{
	".kube", ".netrc", ".pgpass", ".npmrc", ".pypirc", ".git-credentials", ".vault-token", ".htpasswd", "id_dsa",
	"credentials", "credentials.json", "credentials.toml", "secrets.json", "secrets.y*ml",
	"token", "auth.json", "*.p12", "*.pfx", "*.jks", "*.kdbx", "*.tfstate",
}

// IsCredentialName reports whether a file or directory with this base name is likely to hold a
// credential, wherever it is.
func IsCredentialName(name string) bool {
	matches := func(pattern string) bool { return wildcard.Match(pattern, name) }
	matchesRow := func(row Row) bool {
		return (strings.HasPrefix(row.Path, "./") || strings.HasPrefix(row.Path, "**/")) && matches(path.Base(row.Path))
	}
	return !slices.Contains(Harmless, name) && (slices.ContainsFunc(suspectNames, matches) || slices.ContainsFunc(Credentials, matchesRow))
}
