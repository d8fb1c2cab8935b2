//go:build agents

package test

import (
	"os"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// hookRecipe is how docs/sessions.md sets an agent up, outside any sandbox, to use examples/agent-hook.
type hookRecipe struct {
	agentCLI
	settings string
	args     []string
	// call is the agent's tool call for a shell command, and others are calls that the recipe blocks.
	call   func(command string) toolCall
	others []toolCall
}

var hookRecipes = []hookRecipe{
	{
		agentCLI: agentCLIs[0], settings: "~/.claude/settings.json", args: []string{"--print"},
		call: func(command string) toolCall { return toolCall{"Bash", object{"command": command}} },
	},
	{
		agentCLI: agentCLIs[1], settings: "~/.codex/hooks.json",
		// The last flag stands in for trusting the hook under /hooks.
		args: []string{"exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"},
		call: func(command string) toolCall {
			return toolCall{"exec", "text(await tools.exec_command(" + jsonText(object{"cmd": command}) + "))"}
		},
		others: []toolCall{{"exec", "text(await tools.apply_patch(" + jsonText("*** Begin Patch\n*** Add File: ../escaped\n+text\n*** End Patch\n") + "))"}},
	},
}

func (r hookRecipe) install(b *lab.Box) {
	r.installWithNpm(b, "~/.local")
	for name, to := range map[string]string{"sbxc-hook": "~/.local/bin/sbxc-hook", "hooks.json": r.settings} {
		text, err := os.ReadFile("../examples/agent-hook/" + name)
		lab.Check(b.T, err)
		b.Write(to, string(text))
	}
	b.Link("~/.local/bin/sbxc", lab.Sbxc(b.T))
	b.Env = append(b.Env, r.key+"="+realKey, "CODEX_API_KEY="+realKey, "NODE_EXTRA_CA_CERTS="+b.Base+"/root.pem")
}

func TestAgentHookSendsEachCommandIntoASession(t *testing.T) {
	for _, r := range hookRecipes {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
				model := newMockModel(b, append([]toolCall{
					r.call(`echo "it's"-$((6*7)) >/tmp/kept; touch made ~/escaped ../escaped`),
					r.call("cat /tmp/kept\ncat .env || echo denied-$((1+1))"),
				}, r.others...))
				r.install(b)
				b.Write(".env", "private-text")
				run := func() {
					b.Finish(b.Command(b.Path("~/.local/bin/"+r.command), append(r.args, "Do the work.")...)).Exits(0).Shows(finalAnswer)
				}

				// Without the session, or without the hook's script, nothing runs.
				run()
				b.Host("mv ~/.local/bin/sbxc-hook ~/aside")
				run()
				b.Host("mv ~/aside ~/.local/bin/sbxc-hook")
				if b.Exists("made") || !model.received("no session named agent") {
					t.Fatal("a command must fail, and say why, while there is no session")
				}

				s := startSession(b, sessionPolicy+fiveMinutes, "--name", "agent")
				run()
				s.shell("cat /tmp/kept").Prints("it's-42\n")
				if !b.Exists("made") || b.Exists("~/escaped") || !model.received("s-42") || !model.received("denied-2") || model.received("private-text") {
					t.Error("the commands must share the session, and be confined by it")
				}
			})
		})
	}
}
