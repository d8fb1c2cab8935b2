package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// These tests need no real agent. Those that do are run by make test-agents.

func TestInitWritesACleanPolicyForEachAgent(t *testing.T) {
	for _, c := range []struct{ agent, key, host, path string }{
		{"claude-code", "ANTHROPIC_API_KEY", "api.anthropic.com", "/v1/messages"},
		{"claude-code", "CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com", "/v1/messages"},
		{"codex", "OPENAI_API_KEY", "api.openai.com", "/v1/responses"},
		{"gemini-cli", "GEMINI_API_KEY", "generativelanguage.googleapis.com", "/v1beta/models/m:streamGenerateContent"},
		{"opencode", "ANTHROPIC_API_KEY", "api.anthropic.com", "/v1/messages"},
		{"opencode", "OPENAI_API_KEY", "api.openai.com", "/v1/responses"},
	} {
		t.Run(c.agent+"/"+c.key, func(t *testing.T) {
			t.Parallel()
			b := lab.NewBox(t, false)
			b.Env = append(b.Env, c.key+"=the-real-key")
			b.Write("Cargo.toml", "")
			b.Sbxc("init", "--agent", c.agent).Exits(0).Hides("is not set")
			b.Sbxc("lint", "sandbox.sbx").Exits(0).Hides("waive")
			b.Sbxc("test", "sandbox.sbx").Exits(0)
			b.Sbxc("explain", "sandbox.sbx", "POST https://"+c.host+c.path).Exits(0)
			b.Sbxc("explain", "sandbox.sbx", "POST https://"+c.host+"/v1/files").Exits(1)
			b.Sbxc("explain", "sandbox.sbx", "secret "+c.key+" "+c.host).Exits(0)
			b.Sbxc("run", "sandbox.sbx", "--", "env").Exits(0).Shows(c.key + "=sbxc-placeholder-").Hides("the-real-key")
		})
	}
}

func TestInitExplainsWhatAnAgentLacks(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "PATH="+b.Home, "GOOGLE_GEMINI_BASE_URL=gateway")
	b.Sbxc("init", "--agent", "claude").Exits(2).Says("choose one of claude-code, codex, gemini-cli, opencode")
	b.Sbxc("init", "--agent", "gemini-cli").Exits(2).Says("GOOGLE_GEMINI_BASE_URL is not an HTTP or HTTPS URL")
	b.Sbxc("init", "--agent", "codex").Exits(0).Says("OPENAI_API_KEY is not set").Says("codex is not on PATH")
}

func TestInitFollowsTheCallersGatewayAndInstallation(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		port := netlab.Serve(t, "127.0.0.1", netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, r.URL.Path, r.Header.Get("X-Api-Key") == "the-real-key")
		})
		const installed = "~/tools/lib/node_modules/@anthropic-ai/claude-code"
		b.Write(installed+"/cli", "#!/bin/sh\ncurl -s -d {} -H \"x-api-key: $ANTHROPIC_API_KEY\" $ANTHROPIC_BASE_URL/v1/messages\n")
		b.Link("~/tools/bin/claude", b.Path(installed+"/cli"))
		b.Env = append(b.Env, "PATH="+b.Path("~/tools/bin")+":/usr/bin:/bin", "ANTHROPIC_API_KEY=the-real-key", fmt.Sprintf("ANTHROPIC_BASE_URL=http://localhost:%d/team", port))
		b.Sbxc("init", "--agent", "claude-code").Exits(0)
		b.Sbxc("run", "sandbox.sbx", "--", "claude").Prints("/team/v1/messages true\n")
	})
}

func TestPresetsOfAgentsBringTheirSettings(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const presets = `extends = ["std/secrets", "std/claude-code", "std/codex", "std/gemini-cli"]` + "\n" + anyFiles
		b.Shell(presets, "cat /etc/codex/config.toml /etc/claude-code/managed-settings.json").Exits(0).Shows("danger-full-access").Shows(`"enabled": false`)
		b.Shell(anyFiles, "cat /etc/codex/config.toml").Fails()
		b.Shell(presets+`paths { deny = ["/etc/codex"] }`, "cat /etc/codex/config.toml").Fails().Says("std/codex cannot put the agent's settings at /etc/codex/config.toml")

		policy := b.Policy(presets)
		shell := func(script string) lab.Outcome {
			return b.Sbxc("run", policy, "--", "sh", "-ec", "cd $GEMINI_CLI_HOME; "+script)
		}
		shell("cat .gemini/settings.json; echo mine >.gemini/settings.json").Exits(0).Shows("usageStatisticsEnabled")
		b.Mkdir("~/outside")
		shell("cat .gemini/settings.json; rm -r .gemini; ln -s ~/outside .gemini").Prints("mine\n")
		shell("true").Exits(0)
		b.Host("rmdir ~/outside")
	})
}
