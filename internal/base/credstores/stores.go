// Package credstores lists the files and directories in which credentials are kept.
//
// Lint reports a policy that exposes one of the [Stores], and learn looks for files by
// [MatchesName]. This package's tests check that the std/secrets preset denies exactly
// the stores that have a fixed location.
package credstores

// Store is a file or directory that holds keys or logins.
type Store struct {
	// Path starts with / for an absolute path, ~/ for a path in a home directory, ./ for a
	// path in a checkout, or **/ for a name that marks a store in any directory. A final
	// slash makes it a directory. A * in a name matches any run of characters.
	Path string
	// Holds says what is kept there, as a plural noun phrase.
	Holds string
	// Example is a file that the directory usually contains, or a typical value for the *.
	Example string
}

// Stores are the well-known credential stores. Lint takes its witness from the first one
// that a grant exposes, and stored waivers match that witness, so do not reorder them or
// change an Example.
var Stores = []Store{
	{"~/.ssh/", "SSH keys", "id_ed25519"},
	{"~/.aws/", "AWS logins", "credentials"},
	{"~/.config/gcloud/", "Google Cloud logins", "credentials.db"},
	{"~/.azure/", "Azure logins", "msal_token_cache.json"},
	{"~/.kube/", "Kubernetes logins", "config"},
	{"~/.gnupg/", "GnuPG keys", "private-keys-v1.d"},
	{"~/.docker/", "container registry logins", "config.json"},
	{"~/.config/containers/auth.json", "container registry logins", ""},
	{"~/.git-credentials", "git logins", ""},
	{"~/.config/git/credentials", "git logins", ""},
	{"~/.config/gh/", "git logins", "hosts.yml"},
	{"~/.config/glab-cli/", "git logins", "config.yml"},
	{"~/.config/hub", "git logins", ""},
	{"~/.netrc", "saved passwords", ""},
	{"~/.password-store/", "saved passwords", ""},
	{"~/.local/share/keyrings/", "saved passwords", "login.keyring"},
	{"~/.local/share/kwalletd/", "saved passwords", "kdewallet.kwl"},
	{"~/.config/op/", "saved passwords", "config"},
	{"~/.config/1Password/", "saved passwords", ""},
	{"~/.config/Bitwarden CLI/", "saved passwords", ""},
	{"~/.pki/", "saved passwords", ""},
	{"~/.npmrc", "package tokens", ""},
	{"~/.pypirc", "package tokens", ""},
	{"~/.cargo/credentials", "package tokens", ""},
	{"~/.cargo/credentials.toml", "package tokens", ""},
	{"~/.gem/credentials", "package tokens", ""},
	{"~/.m2/settings.xml", "package tokens", ""},
	{"~/.m2/settings-security.xml", "package tokens", ""},
	{"~/.gradle/gradle.properties", "package tokens", ""},
	{"~/.yarnrc", "package tokens", ""},
	{"~/.yarnrc.yml", "package tokens", ""},
	{"~/.config/pypoetry/auth.toml", "package tokens", ""},
	{"~/.config/composer/auth.json", "package tokens", ""},
	{"~/.config/helm/", "package tokens", ""},
	{"~/.pgpass", "database passwords", ""},
	{"~/.my.cnf", "database passwords", ""},
	{"~/.vault-token", "infrastructure tokens", ""},
	{"~/.terraformrc", "infrastructure tokens", ""},
	{"~/.terraform.d/", "infrastructure tokens", "credentials.tfrc.json"},
	{"~/.config/doctl/", "infrastructure tokens", "config.yaml"},
	{"~/.config/rclone/", "infrastructure tokens", "rclone.conf"},
	{"~/.config/sops/", "infrastructure tokens", "age"},
	{"~/.oci/", "infrastructure tokens", "config"},
	{"~/.config/age/", "infrastructure tokens", ""},
	{"~/.fly/", "infrastructure tokens", ""},
	{"~/.boto", "infrastructure tokens", ""},
	{"~/.s3cfg", "infrastructure tokens", ""},
	{"~/.pulumi/credentials.json", "infrastructure tokens", ""},
	{"~/.claude/.credentials.json", "model API logins", ""},
	{"~/.codex/auth.json", "model API logins", ""},
	{"~/.claude.json", "model API logins", ""},
	{"~/.gemini/oauth_creds.json", "model API logins", ""},
	{"~/.config/github-copilot/", "model API logins", ""},
	{"~/.cache/huggingface/token", "model API logins", ""},
	{"~/.mozilla/", "browser sessions", "firefox"},
	{"~/.config/google-chrome/", "browser sessions", "Default"},
	{"~/.config/chromium/", "browser sessions", "Default"},
	{"~/.config/BraveSoftware/", "browser sessions", "Brave-Browser"},
	{"~/.config/microsoft-edge/", "browser sessions", ""},
	{"~/.thunderbird/", "mail", ""},
	{"~/.local/share/fish/fish_history", "shell history", ""},
	{"~/.bash_history", "shell history", ""},
	{"~/.zsh_history", "shell history", ""},

	{"./.env", ".env files", ""},
	{"./.env.local", ".env files", ""},
	{"./.env.development", ".env files", ""},
	{"./.env.staging", ".env files", ""},
	{"./.env.*.local", ".env files", ""},
	{"./.env.dev", ".env files", ""},
	{"./.env.test", ".env files", ""},
	{"./.env.testing", ".env files", ""},
	{"./.env.ci", ".env files", ""},
	{"./.env.qa", ".env files", ""},
	{"./.env.stage", ".env files", ""},
	{"./.env.prod", ".env files", ""},
	{"./.env.secret*", ".env files", ""},
	{"./.env.keys", ".env files", ""},
	{"./.env.bak", ".env files", ""},
	{"./.env.backup", ".env files", ""},
	{"./.env.old", ".env files", ""},
	{"./.env.production", ".env files", ""},

	{"/etc/shadow", "password hashes", ""},
	{"/etc/gshadow", "password hashes", ""},
	{"/etc/shadow-", "password hashes", ""},
	{"/etc/gshadow-", "password hashes", ""},
	{"/etc/ssh/ssh_host_*_key", "the machine's SSH keys", "ed25519"},
	{"/etc/ssl/private/", "TLS keys", ""},
	{"/etc/pki/tls/private/", "TLS keys", ""},
	{"/etc/letsencrypt/", "TLS keys", "live"},
	{"/etc/kubernetes/", "Kubernetes logins", "admin.conf"},
	{"/etc/krb5.keytab", "Kerberos keys", ""},
	{"/run/secrets/", "mounted secrets", ""},
	{"/run/credentials/", "mounted secrets", ""},

	{"**/.ssh/", "SSH keys", "id_ed25519"},
	{"**/id_rsa", "SSH keys", ""},
	{"**/id_ecdsa", "SSH keys", ""},
	{"**/id_ed25519", "SSH keys", ""},
	{"**/.aws/", "AWS logins", "credentials"},
	{"**/.gnupg/", "GnuPG keys", "private-keys-v1.d"},
	{"**/.env.*", ".env files", ""},
}
