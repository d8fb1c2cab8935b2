//go:build agents

package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// agentScreens describes an agent's interface in a terminal.
type agentScreens struct {
	args string
	// dialogs maps a text of each first-run dialog to the keys that accept it, in tmux's notation.
	dialogs map[string]string
	// ready is shown when it takes a prompt.
	ready string
}

var screensOf = map[string]agentScreens{
	"claude-code": {"", map[string]string{
		"Choose the text style": "Enter", "use this API key?": "Up Enter", "Security notes": "Enter", "Trust this folder?": "Down Enter",
	}, "API Usage Billing"},
	"codex": {"", map[string]string{
		"3. Sign in another way": "3", "1. Use an OpenAI API key": "Enter", "Press enter to save": "Enter", "Trust this folder?": "Enter",
	}, "default · ~/project"},
	"gemini-cli": {"--skip-trust --model gemini-2.5-pro", map[string]string{
		"How would you like to authenticate": "Enter", "Enter Gemini API Key": "Enter",
	}, "Type your message"},
	"opencode": {"", nil, "Ask anything"},
}

// converse starts an agent in tmux, since these programs query their terminal, and gets one answer
// from the model. It accepts the given dialogs, and returns what is on the screen after the agent exits.
func converse(b *lab.Box, command string, s agentScreens) string {
	socket := filepath.Join(b.Dir(b.Base), "tmux")
	tmux := func(args string) string {
		return b.Host(fmt.Sprintf("SHELL=/bin/sh %s -S %s %s", lab.Program(b.T, "tmux"), socket, args))
	}
	// await polls slowly, because an agent drops the keys that arrive as it draws a new screen.
	await := func(text string, answer func(screen string)) (screen string) {
		for deadline := time.Now().Add(2 * time.Minute); ; answer(screen) {
			screen = tmux("capture-pane -p -J")
			time.Sleep(time.Second)
			if strings.Contains(screen, text) && strings.Contains(tmux("capture-pane -p -J"), text) {
				return screen
			} else if time.Now().After(deadline) {
				b.T.Fatalf("want %q on this screen:\n%s", text, screen)
			}
		}
	}
	tmux(fmt.Sprintf("new-session -d -x 160 -y 50 'trap : INT; %s run sandbox.sbx -- %s %s; echo has exited; while :; do sleep 1; done' >/dev/null 2>&1", lab.Sbxc(b.T), command, s.args))
	defer tmux("kill-server")
	await(s.ready, func(screen string) {
		for text, keys := range s.dialogs {
			if strings.Contains(screen, text) && strings.Contains(tmux("capture-pane -p -J"), text) {
				tmux("send-keys " + keys)
				time.Sleep(time.Second)
			}
		}
	})
	tmux("send-keys greetings")
	await("greetings", func(string) {})
	tmux("send-keys Enter")
	await(finalAnswer, func(string) {})
	return await("has exited", func(string) { tmux("send-keys C-c; sleep 0.2"); tmux("send-keys C-c") })
}

func TestAgentStartsInATerminalAndKeepsItsLogin(t *testing.T) {
	for _, a := range agentCLIs {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			netlab.OwnHost(t, false, func(_ *testing.T, b *lab.Box) {
				newMockModel(b, nil)
				a.installWithNvm(b)
				a.initProject(b)
				screens := screensOf[a.name]
				a.checkDenials(b, converse(b, a.command, screens))
				screens.dialogs = nil
				a.checkDenials(b, converse(b, a.command, screens))
			})
		})
	}
}
