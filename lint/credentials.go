package lint

import (
	"path"
	"strings"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

// credentialStores are the files that hold keys and logins. std/secrets denies all of them
// except those in other users' home directories and those that are known only by name.
var credentialStores = pathTable{harmless: knownpaths.Harmless, rows: knownpaths.Credentials}

// anyDirectory starts an entry that matches the rest of its path in any directory of the workspace.
const anyDirectory = "./**/"

// publicDotenv returns the except entries that name .env.* files of the workspace one by one, in one place or
// beneath any directory. Projects commit such files with defaults in them, and the entry is the author's word
// that this is one.
func publicDotenv(excepts []policy.Guard) map[policy.Path]bool {
	entries := map[policy.Path]bool{}
	for _, except := range excepts {
		if p := atTop(except.Path); p.InWorkspace() && !p.IsGlob() && strings.HasPrefix(path.Base(string(p)), ".env.") {
			entries[except.Path] = true
		}
	}
	return entries
}

// atTop returns an entry without a leading [anyDirectory].
func atTop(entry policy.Path) policy.Path {
	if rest, ok := strings.CutPrefix(string(entry), anyDirectory); ok {
		return policy.Path("./" + rest)
	}
	return entry
}

// isPublicDotenv reports whether one of the entries of [publicDotenv] matches a file.
func (a *analysis) isPublicDotenv(file policy.Path) bool {
	found := a.publicDotenv[file]
	for rest, ok := strings.CutPrefix(string(file), "./"); ok && !found; _, rest, ok = strings.Cut(rest, "/") {
		found = a.publicDotenv[policy.Path(anyDirectory+rest)]
	}
	return found
}

// credentialVariables are the environment variables in which well-known tools expect a credential.
var credentialVariables = []string{
	"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN", "CI_JOB_TOKEN",
	"CI_REGISTRY_PASSWORD", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "ANTHROPIC_API_KEY",
	"OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET",
	"NPM_TOKEN", "NODE_AUTH_TOKEN", "CARGO_REGISTRY_TOKEN", "TWINE_PASSWORD", "HF_TOKEN", "VAULT_TOKEN",
	"CLOUDFLARE_API_TOKEN", "SLACK_BOT_TOKEN", "STRIPE_SECRET_KEY", "DOCKER_PASSWORD", "PGPASSWORD",
	"MYSQL_PWD", "DATABASE_URL",
}

// otherCredentialVariables are more variables that hold a credential, or an address with one in it. They count
// when a policy passes them. Stored waivers match the witnesses of credentialVariables, so those are tried first.
var otherCredentialVariables = []string{
	"DOCKER_AUTH_CONFIG", "REDISCLI_AUTH", "SNOWSQL_PWD", "SNOWFLAKE_PASSWORD", "GOOGLE_CREDENTIALS",
	"GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN", "AZURE_STORAGE_KEY", "AZURE_DEVOPS_EXT_PAT", "ARM_ACCESS_KEY",
	"SYSTEM_ACCESSTOKEN", "CI_JOB_JWT", "CI_JOB_JWT_V2", "CI_REPOSITORY_URL", "OP_SERVICE_ACCOUNT_TOKEN", "OP_CONNECT_TOKEN",
	"BW_SESSION", "SOPS_AGE_KEY", "CONSUL_HTTP_TOKEN", "NOMAD_TOKEN", "TFE_TOKEN", "ARGOCD_AUTH_TOKEN", "SENTRY_AUTH_TOKEN",
	"SONAR_TOKEN", "OKTA_CLIENT_TOKEN", "INFLUX_TOKEN", "CACHIX_AUTH_TOKEN", "EXPO_TOKEN", "JIRA_API_TOKEN", "GITEA_TOKEN",
	"TS_AUTHKEY", "NGROK_AUTHTOKEN", "COMPOSER_AUTH", "RESTIC_PASSWORD", "BORG_PASSPHRASE", "COSIGN_PASSWORD", "SSHPASS",
	"SECRET_KEY_BASE", "MONGODB_URI", "MONGO_URL", "REDIS_URL", "POSTGRES_URL", "CLOUDAMQP_URL", "CLOUDINARY_URL",
	"SLACK_WEBHOOK", "DISCORD_WEBHOOK",
}

// otherCredentialNames are patterns for more names of that kind.
var otherCredentialNames = []string{
	"OP_SESSION_*", "TF_TOKEN_*", "NPM_CONFIG__AUTH*", "POETRY_PYPI_TOKEN_*", "*_PAT", "*DB_PASS", "*SMTP_PASS", "*DB_PWD",
	"*MASTER_KEY", "*ENCRYPTION_KEY", "*DEPLOY_KEY", "*SSH_KEY", "*ACCOUNT_KEY", "*ADMIN_KEY", "*AUTH_KEY", "*SERVICE_ROLE_KEY",
	"VAULT_SECRET_ID", "*PRIVATE_KEY_B64", "*PRIVATE_KEY_BASE64", "*CREDENTIALS_JSON", "*SERVICE_ACCOUNT_JSON",
	"*KUBECONFIG_DATA", "*KUBE_CONFIG_DATA", "*CONNECTION_STRING", "*_DATABASE_URL", "*DATABASE_URI", "SLACK_*WEBHOOK_URL",
	"DISCORD_*WEBHOOK_URL", "TEAMS_*WEBHOOK_URL",
}

// credentialWords are the suffixes that mark a variable as a credential.
var credentialWords = []string{
	"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "API_KEY",
	"ACCESS_KEY", "SECRET_KEY", "PRIVATE_KEY", "SIGNING_KEY",
}

// credentialPrefixes are the prefixes of tokens from well-known issuers.
var credentialPrefixes = []string{
	"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "sk-", "sk_live_", "rk_live_",
	"xoxb-", "xoxp-", "AKIA", "ASIA", "AIza", "hvs.", "AGE-SECRET-KEY-",
}
