package lint

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var secretDestination = rule{
	Rule: Rule{
		Name:     "secret-destination",
		Severity: High,
		Summary:  "A secret goes to a wildcard, or a well-known credential to a host that is not its service.",
		Why:      "Whoever runs that host receives the real value, and not the placeholder.",
		Fix:      "Give the secret an egress rule that names only its own service. Waive the finding for a gateway or a server of your own.",
	},
	check: checkSecretDestination,
}

// credentialServices has the domains of the service that issues each well-known variable's credential.
var credentialServices = map[string][]string{
	"AWS_SECRET_ACCESS_KEY":     {"amazonaws.com", "api.aws"},
	"AWS_SESSION_TOKEN":         {"amazonaws.com", "api.aws"},
	"AWS_BEARER_TOKEN_BEDROCK":  {"amazonaws.com", "api.aws"},
	"GITHUB_TOKEN":              {"github.com", "githubusercontent.com", "githubcopilot.com", "github.ai", "ghe.com"},
	"GH_TOKEN":                  {"github.com", "githubusercontent.com", "githubcopilot.com", "github.ai", "ghe.com"},
	"GITLAB_TOKEN":              {"gitlab.com"},
	"ANTHROPIC_API_KEY":         {"anthropic.com", "claude.com", "claude.ai"},
	"CLAUDE_CODE_OAUTH_TOKEN":   {"anthropic.com", "claude.com", "claude.ai"},
	"OPENAI_API_KEY":            {"openai.com"},
	"CODEX_API_KEY":             {"openai.com"},
	"GEMINI_API_KEY":            {"googleapis.com"},
	"GOOGLE_API_KEY":            {"googleapis.com"},
	"MISTRAL_API_KEY":           {"mistral.ai"},
	"GROQ_API_KEY":              {"groq.com"},
	"OPENROUTER_API_KEY":        {"openrouter.ai"},
	"HF_TOKEN":                  {"huggingface.co", "hf.co", "huggingface.cloud"},
	"AZURE_CLIENT_SECRET":       {"microsoftonline.com", "azure.com"},
	"ARM_CLIENT_SECRET":         {"microsoftonline.com", "azure.com"},
	"CLOUDFLARE_API_TOKEN":      {"cloudflare.com"},
	"DIGITALOCEAN_TOKEN":        {"digitalocean.com"},
	"DIGITALOCEAN_ACCESS_TOKEN": {"digitalocean.com"},
	"HEROKU_API_KEY":            {"heroku.com"},
	"VERCEL_TOKEN":              {"vercel.com"},
	"NETLIFY_AUTH_TOKEN":        {"netlify.com"},
	"SLACK_BOT_TOKEN":           {"slack.com"},
	"SLACK_TOKEN":               {"slack.com"},
	"STRIPE_SECRET_KEY":         {"stripe.com"},
	"STRIPE_API_KEY":            {"stripe.com"},
	"TWILIO_AUTH_TOKEN":         {"twilio.com"},
	"SENDGRID_API_KEY":          {"sendgrid.com"},
}

func checkSecretDestination(a *analysis) []violation {
	type destination struct {
		secret  *policy.Secret
		pattern policy.HostPattern
		host    policy.Host
	}
	var violations []violation
	seen := map[destination]bool{}
	for _, h := range a.egressHosts {
		for _, secret := range a.secrets[h.rule.Name] {
			if seen[destination{secret, h.Pattern, h.host}] {
				continue
			}
			seen[destination{secret, h.Pattern, h.host}] = true
			var where string
			switch domains := credentialServices[cmp.Or(secret.Env, secret.Name)]; {
			case strings.Contains(string(h.Pattern), "*"):
				where = "every host that matches " + string(h.Pattern)
			case domains != nil && !inAnyDomain(string(h.Pattern), domains):
				where = string(h.Pattern) + ", which is not in " + domains[0]
			default:
				continue
			}
			if witness := (policy.Access{Verb: policy.SendSecret, Name: secret.Name, Host: h.host}); h.host != "" && a.allows(witness) {
				c := cause{fmt.Sprintf("secret %q", secret.Name), secret.Origin}
				violations = append(violations, violation{cause: c, witness: witness, message: "the egress proxy sends " + secretWithSource(secret) + " to " + where})
			}
		}
	}
	return violations
}
