package scaffold

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/policy"
)

// agent is a coding agent that has a preset.
type agent struct {
	// name is that of its preset.
	name, command string
	// apis are those that it can use. The first whose key the caller has is granted.
	apis []modelAPI
	// startup is a further egress block that it needs in order to start.
	startup string
}

// modelAPI is a model's server, and the credential for it.
type modelAPI struct {
	// key is the caller's variable, and alias is another under which the agent looks for it.
	key, alias string
	// url is the server, unless the caller's urlVariable names a gateway.
	url, urlVariable string
	// paths lead to the model, and not to the API's file storage.
	paths []string
}

var (
	anthropicPaths = []string{"/v1/messages", "/v1/messages/count_tokens", "/v1/models", "/v1/models/*"}
	// Claude Code also fetches the settings and limits that its user's organisation imposes.
	claudeCodePaths = append([]string{"/api/claude_code/settings", "/api/claude_code/policy_limits"}, anthropicPaths...)
	openAIPaths     = []string{"/v1/responses", "/v1/responses/compact", "/v1/models"}
	geminiPaths     = []string{"/v1beta/models", "/v1beta/models/*"}
)

const (
	anthropicURL = "https://api.anthropic.com"
	openAIURL    = "https://api.openai.com"
	geminiURL    = "https://generativelanguage.googleapis.com"
)

const claudeStartup = `
# On its first start, Claude Code exits unless these answer. They get no key.
egress "connectivity-check" {
hosts = ["api.anthropic.com", "platform.claude.com"]
methods = ["GET", "HEAD"]
paths = ["/api/hello", "/v1/oauth/hello"]
}
`

var agents = []agent{
	{"claude-code", "claude", []modelAPI{
		{"ANTHROPIC_API_KEY", "", anthropicURL, "ANTHROPIC_BASE_URL", claudeCodePaths},
		{"ANTHROPIC_AUTH_TOKEN", "", anthropicURL, "ANTHROPIC_BASE_URL", claudeCodePaths},
		{"CLAUDE_CODE_OAUTH_TOKEN", "", anthropicURL, "ANTHROPIC_BASE_URL", claudeCodePaths},
	}, claudeStartup},
	{"codex", "codex", []modelAPI{
		{"OPENAI_API_KEY", "CODEX_API_KEY", openAIURL, "", openAIPaths},
		{"CODEX_API_KEY", "OPENAI_API_KEY", openAIURL, "", openAIPaths},
	}, ""},
	{"gemini-cli", "gemini", []modelAPI{
		{"GEMINI_API_KEY", "", geminiURL, "GOOGLE_GEMINI_BASE_URL", geminiPaths},
	}, ""},
	{"opencode", "opencode", []modelAPI{
		{"ANTHROPIC_API_KEY", "", anthropicURL, "", anthropicPaths},
		{"OPENAI_API_KEY", "", openAIURL, "", openAIPaths},
		{"GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", geminiURL, "", geminiPaths},
	}, ""},
}

// Agents returns the names that [Write] accepts for an agent.
func Agents() (names []string) {
	for _, a := range agents {
		names = append(names, a.name)
	}
	return names
}

// agentPlan is what a policy will say about its agent.
type agentPlan struct {
	preset, startup string
	api             modelAPI
	rule            *policy.Egress
	env             []string
	// commands are the programs on PATH that it needs.
	commands []string
}

// addAgent makes the policy run an agent, with the API whose key the caller has.
func (p *plan) addAgent(name string) error {
	i := slices.Index(Agents(), name)
	if i < 0 {
		return fmt.Errorf("there is no preset for the agent %q; choose one of %s", name, strings.Join(Agents(), ", "))
	}
	a := agents[i]
	i = slices.IndexFunc(a.apis, func(api modelAPI) bool { return os.Getenv(api.key) != "" })
	planned := &agentPlan{preset: "std/" + a.name, startup: a.startup, api: a.apis[max(i, 0)]}
	if i < 0 {
		p.notes = append(p.notes, planned.api.key+" is not set; set it before a run, or give the policy's secret another source")
	}
	if err := planned.grantModel(&p.notes); err != nil {
		return err
	}
	if file, err := exec.LookPath(a.command); err != nil {
		p.notes = append(p.notes, fmt.Sprintf("%s is not on PATH; if you install it where %s does not look, add its directory to paths.execute", a.command, planned.preset))
	} else if planned.commands = []string{a.command}; filepath.Ext(realPath(file)) == ".js" {
		planned.commands = append(planned.commands, "node")
	}
	// The agent runs beside the project's build.
	p.agent, p.command, p.memory, p.timeout = planned, a.command, p.memory+2, "12h"
	return nil
}

func (a *agentPlan) grantModel(notes *[]string) error {
	var r registries
	if gateway := os.Getenv(a.api.urlVariable); gateway == "" {
		r.add(a.api.url)
	} else if clean := r.add(gateway); clean != "" {
		r.set(a.api.urlVariable, clean)
		r.notes = append(r.notes, fmt.Sprintf("the key goes to the gateway %s; if lint reports secret-destination and you trust that host, waive the finding", r.servers[0].Host))
	} else {
		return fmt.Errorf("%s is not an HTTP or HTTPS URL; correct it or unset it", a.api.urlVariable)
	}
	server := r.servers[0]
	a.env, *notes = r.env, append(*notes, r.notes...)
	a.rule = &policy.Egress{
		Protocol: policy.HTTP, Hosts: []policy.HostRule{{Pattern: policy.HostPattern(server.Host)}},
		Ports: []policy.PortRange{{First: server.Port, Last: server.Port}}, Methods: []policy.Method{"GET", "POST"},
	}
	for _, path := range a.api.paths {
		a.rule.Paths = append(a.rule.Paths, policy.URLPattern(strings.TrimSuffix(server.URLPath, "/")+path))
	}
	return nil
}

func (a *agentPlan) render(b *bytes.Buffer) {
	fmt.Fprintf(b, "\n# The agent's model. Whatever the workload can read, it can send there.\negress \"model\" {\n%s\n}\n", strings.Join(suggest.Attributes(a.rule), "\n"))
	b.WriteString(a.startup)
	b.WriteString("\n# The sandbox has only a placeholder. The egress proxy puts the key into the requests to the model.")
	for _, name := range []string{a.api.key, a.api.alias} {
		if name != "" {
			fmt.Fprintf(b, "\nsecret %q {\nenv = %q\negress = [\"model\"]\n}\n", name, a.api.key)
		}
	}
}
