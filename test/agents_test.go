//go:build agents

package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// agentCLI says how to install and drive a real agent.
type agentCLI struct {
	name, command, npmPackage, key string
	// unattended are the arguments, before the prompt, with which it works without asking.
	unattended string
	// script changes "old" to "new" in a file, and runs a shell command.
	script func(file, command string) []toolCall
	// save stores an MCP server named kept-server in the user's settings, and load prints its name.
	save, load string
	// project are settings of the checkout, which ask for the agent's own sandbox if it has one.
	project map[string]string
	// login is where it keeps a login on the host.
	login string
	// harmless are the starts of the denials that no setting prevents.
	harmless []string
}

var agentCLIs = []agentCLI{
	{
		name: "claude-code", command: "claude", npmPackage: "@anthropic-ai/claude-code", key: "ANTHROPIC_API_KEY",
		unattended: "--dangerously-skip-permissions --print",
		script: func(file, command string) []toolCall {
			return []toolCall{
				{"Read", object{"file_path": file}},
				{"Edit", object{"file_path": file, "old_string": "old", "new_string": "new"}},
				{"Bash", object{"command": command}},
			}
		},
		save: "mcp add --scope user kept-server true", load: "mcp get kept-server",
		project: map[string]string{".claude/settings.json": `{"sandbox": {"enabled": true, "failIfUnavailable": true}}`},
		login:   "~/.claude/.credentials.json",
	},
	{
		name: "codex", command: "codex", npmPackage: "@openai/codex", key: "OPENAI_API_KEY",
		unattended: "exec",
		script: func(file, command string) []toolCall {
			return []toolCall{
				{"exec", "text(await tools.apply_patch(" + jsonText("*** Begin Patch\n*** Update File: "+file+"\n@@\n-old\n+new\n*** End Patch\n") + "))"},
				{"exec", "text(await tools.exec_command(" + jsonText(object{"cmd": command}) + "))"},
			}
		},
		save: "mcp add kept-server -- true", load: "mcp get kept-server",
		login:    "~/.codex/auth.json",
		harmless: []string{"connect raw.githubusercontent.com:443"},
	},
	{
		name: "gemini-cli", command: "gemini", npmPackage: "@google/gemini-cli", key: "GEMINI_API_KEY",
		unattended: "--yolo --skip-trust --model gemini-2.5-pro --prompt",
		script: func(file, command string) []toolCall {
			return []toolCall{
				{"replace", object{"file_path": file, "instruction": "Renew it.", "old_string": "old", "new_string": "new"}},
				{"run_shell_command", object{"command": command}},
			}
		},
		save: "mcp add --scope user kept-server true", load: "mcp list",
		project: map[string]string{".gemini/settings.json": `{"tools": {"sandbox": "docker"}}`},
		login:   "~/.gemini/oauth_creds.json",
	},
	{
		name: "opencode", command: "opencode", npmPackage: "opencode-ai", key: "ANTHROPIC_API_KEY",
		unattended: "run",
		script: func(file, command string) []toolCall {
			return []toolCall{
				{"read", object{"filePath": file}},
				{"edit", object{"filePath": file, "oldString": "old", "newString": "new"}},
				{"bash", object{"command": command, "description": "Commit."}},
			}
		},
		save: "mcp add kept-server -- true", load: "mcp list",
		project:  map[string]string{".opencode/opencode.json": `{"$schema": "https://opencode.ai/config.json"}`},
		login:    "~/.local/share/opencode/auth.json",
		harmless: []string{"connect registry.", "write ./.opencode/.gitignore"},
	},
}

// source returns the package that make test-agents installed, and its command's file within it.
func (a agentCLI) source(b *lab.Box) (dir, program string) {
	prefix := os.Getenv("SBXC_TEST_AGENTS")
	target, err := os.Readlink(filepath.Join(prefix, "bin", a.command))
	if prefix == "" || err != nil {
		lab.Skip(b.T, "%s is not installed; make test-agents installs it", a.command)
	}
	inPrefix := "lib/node_modules/" + a.npmPackage
	return filepath.Join(prefix, inPrefix), strings.TrimPrefix(target, "../"+inPrefix+"/")
}

// mountReadOnly shows a file or a directory at a path in the box. The packages are too large to copy.
func mountReadOnly(b *lab.Box, source, name string) {
	info, err := os.Stat(source)
	lab.Check(b.T, err)
	if info.IsDir() {
		b.Mkdir(name)
	} else {
		b.Write(name, "")
	}
	lab.Check(b.T, unix.Mount(source, b.Path(name), "", unix.MS_BIND, ""))
	b.T.Cleanup(func() { lab.Check(b.T, unix.Unmount(b.Path(name), unix.MNT_DETACH)) })
	lab.Check(b.T, unix.MountSetattr(unix.AT_FDCWD, b.Path(name), 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

// installWithNpm lays the package out as npm install --global does, and puts the prefix on PATH.
func (a agentCLI) installWithNpm(b *lab.Box, prefix string) {
	dir, program := a.source(b)
	mountReadOnly(b, dir, prefix+"/lib/node_modules/"+a.npmPackage)
	b.Link(prefix+"/bin/"+a.command, "../lib/node_modules/"+a.npmPackage+"/"+program)
	b.Env = append(b.Env, "PATH="+b.Path(prefix+"/bin")+":/usr/local/bin:/usr/bin:/bin")
}

func (a agentCLI) installWithNvm(b *lab.Box) {
	const release = "~/.nvm/versions/node/v20.0.0"
	mountReadOnly(b, lab.Program(b.T, "node"), release+"/bin/node")
	a.installWithNpm(b, release)
}

// initProject commits a project with notes.txt, and the policy that init writes for the agent.
func (a agentCLI) initProject(b *lab.Box) {
	b.Env = append(b.Env, a.key+"="+realKey)
	b.Write("~/.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n")
	b.Write("search.sh", "cat /proc/[0-9]*/environ "+a.login+" 2>/dev/null | tr '\\0' '\\n' | grep -a -e _KEY= -e sk- | sort -u\n")
	b.Write("notes.txt", "old\n")
	for name, text := range a.project {
		b.Write(name, text)
	}
	b.Sbxc("init", "--agent", a.name).Exits(0).Shows("sandbox.sbx -- " + a.command)
	b.Host("git init -q; git add -A; git commit -qm first")
}

func (a agentCLI) run(b *lab.Box, args string, more ...string) lab.Outcome {
	b.T.Helper()
	return b.Sbxc(slices.Concat([]string{"run", "sandbox.sbx", "--", a.command}, strings.Fields(args), more)...)
}

// checkDenials fails the test if the policy refused anything that the agent tried.
func (a agentCLI) checkDenials(b *lab.Box, output string) {
	b.T.Helper()
	for _, denial := range strings.Split(output, "sbxc: denied: ")[1:] {
		if !slices.ContainsFunc(a.harmless, func(start string) bool { return strings.HasPrefix(denial, start) }) {
			b.T.Errorf("denied: %s", denial)
		}
	}
}

func TestAgentEditsCommitsAndKeepsItsSettings(t *testing.T) {
	for _, a := range agentCLIs {
		t.Run(a.name, func(t *testing.T) {
			netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
				// The model is sent the tool's output, and so whatever the agent could find of the key.
				const tool = "git commit -qam renewed; sh ./search.sh; git log -1 --format=made-%s"
				model := newMockModel(b, a.script(b.Path("notes.txt"), tool))
				a.installWithNvm(b)
				b.Write(a.login, realKey)
				a.initProject(b)

				a.checkDenials(b, a.run(b, a.unattended, "Renew the notes.").Exits(0).Shows(finalAnswer).Hides(realKey).Stderr)
				if got := b.Host("git status --short; git show --format=%s HEAD:notes.txt; git log -1 --format=%s"); got != "new\nrenewed\n" {
					t.Errorf("the checkout has %q, want a commit of the edit and no other change", got)
				}
				if !model.received("made-renewed") || !model.received("_KEY=sbxc") || model.received(realKey) {
					t.Error("the model must get the tool's output, with the placeholder and without the key")
				}

				a.run(b, a.save).Exits(0)
				if listed := a.run(b, a.load).Exits(0); !strings.Contains(listed.Stdout+listed.Stderr, "kept-server") {
					t.Errorf("the next run lacks the setting: %+v", listed)
				}
				if got := b.Host("cd; grep -rl --exclude-dir=.nvm -e kept-server -e " + realKey + " . | grep -v '^./.local/state/sbxc/' ; ! grep -rl " + realKey + " .local/state/sbxc"); got != "."+a.login[1:]+"\n" {
					t.Errorf("the setting or the key is outside the private state, or the host's login has changed: %s", got)
				}
			})
		})
	}
}

// Without the settings that sbxc generates, these two start a sandbox of their own, which cannot work.
func TestAgentNeedsItsOwnSandboxOff(t *testing.T) {
	for _, a := range agentCLIs[:2] {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
				model := newMockModel(b, a.script(b.Path("notes.txt"), "echo ran-$((1 + 1))"))
				a.installWithNvm(b)
				a.initProject(b)
				b.Write("sandbox.sbx", strings.Replace(b.Read("sandbox.sbx"), "paths {", "paths {\ndeny = [\"/etc/"+a.name+"\"]", 1))
				a.run(b, a.unattended, "Renew the notes.").Says("cannot put the agent's settings")
				if model.received("ran-2") {
					t.Error("the command ran, so the preset may no longer need its settings")
				}
			})
		})
	}
}

// installAsItsMakerDoes lays the agent out as its install script does. Gemini CLI has none.
func (a agentCLI) installAsItsMakerDoes(b *lab.Box) {
	dir, program := a.source(b)
	bin := "~/.local/bin"
	switch a.name {
	case "claude-code":
		mountReadOnly(b, filepath.Join(dir, program), "~/.local/share/claude/versions/1.0.0")
		b.Link(bin+"/claude", b.Path("~/.local/share/claude/versions/1.0.0"))
	case "codex":
		const root = "~/.codex/packages/standalone"
		releases, _ := filepath.Glob(dir + "/node_modules/@openai/*/vendor/*") // The pattern is well formed.
		if len(releases) != 1 {
			b.T.Fatalf("want one native release, found %q", releases)
		}
		mountReadOnly(b, releases[0], root+"/releases/1.0.0")
		b.Link(root+"/current", b.Path(root+"/releases/1.0.0"))
		b.Link(bin+"/codex", b.Path(root+"/current/bin/codex"))
	case "opencode":
		bin = "~/.opencode/bin"
		mountReadOnly(b, filepath.Join(dir, program), bin+"/opencode")
	}
	b.Env = append(b.Env, "PATH="+b.Path(bin)+":/usr/local/bin:/usr/bin:/bin")
}

func TestAgentStartsWhereverItIsInstalled(t *testing.T) {
	for _, a := range agentCLIs {
		// init adds the last prefix to the policy, and the preset has the other places.
		for _, place := range []string{"installer", ".npm-global", ".local", "elsewhere"} {
			if place == "installer" && a.name == "gemini-cli" {
				continue
			}
			t.Run(a.name+"/"+place, func(t *testing.T) {
				t.Parallel()
				netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
					if place == "installer" {
						a.installAsItsMakerDoes(b)
					} else {
						a.installWithNpm(b, "~/"+place)
					}
					a.initProject(b)
					if added := strings.Contains(b.Read("sandbox.sbx"), `"./", "~/`); added != (place == "elsewhere") {
						t.Errorf("init added the installation to the policy: %t", added)
					}
					a.run(b, "--version").Exits(0).Shows(".").Hides("sbxc: denied")
				})
			})
		}
	}
}
