package lint

import (
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// credentialServices has well-known variables, and the domains of the service that issues their credential.
// Both lists are separated by spaces. Products that companies usually host themselves are left out.
var credentialServices = []struct{ variables, domains string }{
	{"AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK AWS_SECRET_KEY", "amazonaws.com api.aws amazonaws.com.cn"},
	{"GITHUB_TOKEN GH_TOKEN GITHUB_PAT GITHUB_PERSONAL_ACCESS_TOKEN COPILOT_GITHUB_TOKEN", "github.com githubusercontent.com githubcopilot.com github.ai ghe.com"},
	{"GITLAB_TOKEN", "gitlab.com gitlab-dedicated.com"},
	{"ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN", "anthropic.com claude.com claude.ai"},
	{"OPENAI_API_KEY CODEX_API_KEY", "openai.com"},
	{"AZURE_OPENAI_API_KEY", "azure.com azure.us api.cognitive.microsoft.com azure-api.net"},
	{"GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_API_KEY GOOGLE_VERTEX_API_KEY", "googleapis.com"},
	{"MISTRAL_API_KEY", "mistral.ai"},
	{"GROQ_API_KEY", "groq.com"},
	{"OPENROUTER_API_KEY", "openrouter.ai"},
	{"HF_TOKEN HUGGING_FACE_HUB_TOKEN HUGGINGFACE_API_KEY", "huggingface.co hf.co huggingface.cloud"},
	{"COHERE_API_KEY", "cohere.com cohere.ai"},
	{"DEEPSEEK_API_KEY", "deepseek.com"},
	{"XAI_API_KEY", "x.ai"},
	{"PERPLEXITY_API_KEY", "perplexity.ai"},
	{"TOGETHER_API_KEY", "together.xyz together.ai"},
	{"FIREWORKS_API_KEY", "fireworks.ai"},
	{"CEREBRAS_API_KEY", "cerebras.ai"},
	{"DEEPINFRA_API_KEY", "deepinfra.com"},
	{"MOONSHOT_API_KEY", "moonshot.ai moonshot.cn"},
	{"REPLICATE_API_TOKEN", "replicate.com"},
	{"VOYAGE_API_KEY", "voyageai.com"},
	{"ELEVENLABS_API_KEY", "elevenlabs.io"},
	{"DEEPGRAM_API_KEY", "deepgram.com"},
	{"CURSOR_API_KEY", "cursor.com cursor.sh"},
	{"WANDB_API_KEY", "wandb.ai wandb.io"},
	{"LANGSMITH_API_KEY", "langchain.com"},
	{"KAGGLE_KEY", "kaggle.com"},
	{"AZURE_CLIENT_SECRET ARM_CLIENT_SECRET", "microsoftonline.com azure.com microsoftonline.us chinacloudapi.cn login.microsoft.com login.windows.net"},
	{"CLOUDFLARE_API_TOKEN CLOUDFLARE_API_KEY CF_API_TOKEN", "cloudflare.com"},
	{"DIGITALOCEAN_TOKEN DIGITALOCEAN_ACCESS_TOKEN", "digitalocean.com"},
	{"HCLOUD_TOKEN", "hetzner.cloud hetzner.com"},
	{"LINODE_TOKEN LINODE_CLI_TOKEN", "linode.com"},
	{"VULTR_API_KEY", "vultr.com"},
	{"SCW_SECRET_KEY", "scaleway.com scw.cloud scaleway.ai"},
	{"FASTLY_API_TOKEN", "fastly.com"},
	{"FLY_API_TOKEN FLY_ACCESS_TOKEN", "fly.io machines.dev"},
	{"HEROKU_API_KEY", "heroku.com"},
	{"VERCEL_TOKEN", "vercel.com"},
	{"NETLIFY_AUTH_TOKEN", "netlify.com"},
	{"SUPABASE_ACCESS_TOKEN", "supabase.com"},
	{"DATABRICKS_TOKEN", "databricks.com azuredatabricks.net databricks.us"},
	{"PULUMI_ACCESS_TOKEN", "pulumi.com"},
	{"DOPPLER_TOKEN", "doppler.com"},
	{"TAILSCALE_API_KEY", "tailscale.com"},
	{"NGROK_API_KEY", "ngrok.com"},
	{"CIRCLECI_CLI_TOKEN CIRCLE_TOKEN", "circleci.com"},
	{"BUILDKITE_API_TOKEN BUILDKITE_AGENT_TOKEN", "buildkite.com"},
	{"SNYK_TOKEN", "snyk.io snykgov.io"},
	{"DD_API_KEY DD_APP_KEY DATADOG_API_KEY DATADOG_APP_KEY", "datadoghq.com datadoghq.eu ddog-gov.com"},
	{"NEW_RELIC_API_KEY NEW_RELIC_LICENSE_KEY", "newrelic.com nr-data.net"},
	{"PAGERDUTY_TOKEN", "pagerduty.com"},
	{"SLACK_BOT_TOKEN SLACK_TOKEN SLACK_APP_TOKEN SLACK_USER_TOKEN", "slack.com slack-gov.com"},
	{"DISCORD_TOKEN DISCORD_BOT_TOKEN", "discord.com discord.gg discordapp.com"},
	{"TELEGRAM_BOT_TOKEN", "telegram.org"},
	{"LINEAR_API_KEY", "linear.app"},
	{"NOTION_TOKEN NOTION_API_KEY", "notion.com"},
	{"AIRTABLE_API_KEY", "airtable.com"},
	{"FIGMA_ACCESS_TOKEN", "figma.com"},
	{"STRIPE_SECRET_KEY STRIPE_API_KEY", "stripe.com"},
	{"TWILIO_AUTH_TOKEN TWILIO_API_SECRET", "twilio.com"},
	{"SENDGRID_API_KEY", "sendgrid.com sendgrid.net"},
	{"MAILGUN_API_KEY", "mailgun.net"},
	{"POSTMARK_SERVER_TOKEN", "postmarkapp.com"},
}

var serviceDomains = sync.OnceValue(func() map[string][]string {
	domains := map[string][]string{}
	for _, service := range credentialServices {
		for variable := range strings.FieldsSeq(service.variables) {
			domains[variable] = strings.Fields(service.domains)
		}
	}
	return domains
})

// isCustomerServer reports whether a name in a cloud's own domain leads to a server that one of its customers runs.
func isCustomerServer(pattern policy.HostPattern) bool {
	name := strings.TrimSuffix(string(pattern), ".cn")
	if strings.HasSuffix(name, ".amazonaws.com") {
		// The APIs of these services have other names: ec2, elasticloadbalancing and apigateway.
		return strings.HasPrefix(name, "ec2-") && strings.Contains(name, ".compute") || strings.Contains(name, ".elb.") || strings.Contains(name, ".execute-api.")
	}
	return strings.HasSuffix(name, ".cloudapp.azure.com") || strings.HasSuffix(string(pattern), ".cloudapp.chinacloudapi.cn")
}
