package test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// agent is the official SDK's client, connected to a server.
type agent struct {
	t *testing.T
	*mcp.ClientSession
}

func connectAgent(t *testing.T, server *exec.Cmd) agent {
	t.Helper()
	server.Stderr = t.Output()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	lab.Check(t, err)
	t.Cleanup(func() { session.Close() })
	return agent{t, session}
}

// expect calls a tool, and looks for each text in the JSON of its result.
func (a agent) expect(tool, arguments string, isError bool, texts ...string) {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	lab.Check(a.t, err)
	got, err := json.Marshal(result)
	lab.Check(a.t, err)
	for _, text := range texts {
		if result.IsError != isError || !strings.Contains(string(got), text) {
			a.t.Errorf("%s %s: want %s with isError %v, got %.2000s", tool, arguments, text, isError, got)
		}
	}
	for offered, err := range a.Tools(a.t.Context(), nil) {
		if lab.Check(a.t, err); offered.Name == tool && result.StructuredContent != nil {
			var schema jsonschema.Schema
			text, _ := json.Marshal(offered.OutputSchema)
			lab.Check(a.t, json.Unmarshal(text, &schema))
			resolved, err := schema.Resolve(nil)
			lab.Check(a.t, err)
			lab.Check(a.t, resolved.Validate(result.StructuredContent))
		}
	}
}

// runID runs a program, and returns the id in the result.
func (a agent) runID(program string) string {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: "run", Arguments: map[string]any{"command": []string{program}}})
	lab.Check(a.t, err)
	id, _ := result.StructuredContent.(map[string]any)["run"].(string)
	return id
}

func TestMCPTools(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		file := b.Policy(`capabilities = ["full_file", "spawn_process", "network_read"]` + "\n" + `paths { write = ["./"] }` + "\n" +
			`output { redact = ["stdout"] }` + "\n" + `quota { output = "1MB" }` + "\n" + site.Egress("api", ""))
		b.Write("~/key", "private")
		a := connectAgent(t, b.Command(lab.Sbxc(t), append([]string{"mcp", file, "--tenant", "acme"}, site.Flags...)...))
		lab.Check(t, a.Ping(t.Context(), nil))

		a.expect("run", `{"command": ["tee", "made"], "stdin": "héllo"}`, false, `"stdout":"héllo"`, `"exit":0`)
		a.expect("run", `{"command": ["cat", "made", "-", "../key"]}`, true, `"stdout":"héllo"`, "No such file", `"exit":1`)
		a.expect("run", `{"command": ["curl", "-s", "`+site.URL+`/a"]}`, false, "GET /a")
		a.expect("run", `{"command": ["curl", "-sf", "-XPOST", "`+site.URL+`/a"]}`, true, "denied: POST https://api.example.com")
		a.expect("run", `{"command": ["echo", "`+madeUpToken()+`"]}`, false, `"stdout":"[REDACTED]\n"`)
		a.expect("run", `{"command": ["seq", "50000"]}`, false, `"truncated":true`, `1\n2\n3\n`, "bytes left out", `49999\n50000\n`)
		a.expect("run", `{"command": ["seq", "500000"]}`, true, `"cause":"quota"`, `"quota":"output"`)
		a.expect("run", `{"command": ["absent"]}`, true, `"cause":"not-found"`)
		a.expect("run", `{"command": "ls -l"}`, true, "a list such as")
		a.expect("explain", `{"access": "write ./a"}`, false, `"effect":"allow"`)
		a.expect("explain", `{"access": "read `+b.Workspace+`/a"}`, false, `"effect":"allow"`)
		a.expect("explain", `{"access": "read ~/key"}`, false, `"effect":"deny"`, `"fix":"add`)
		a.expect("explain", `{"access": "fly"}`, true, "is not an access")
		if _, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: "absent"}); err == nil {
			t.Error("an unknown tool gave no error")
		}

		// A long call does not block others, and cancelling it stops its sandbox.
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			_, err := a.CallTool(ctx, &mcp.CallToolParams{Name: "run", Arguments: json.RawMessage(`{"command": ["sh", "-c", "touch begun; sleep 50"]}`)})
			ended <- err
		}()
		lab.Await(t, "the call runs", func() bool { return b.Exists("begun") })
		a.expect("run", `{"command": ["true"]}`, false, `"exit":0`)
		if cancel(); !errors.Is(<-ended, context.Canceled) {
			t.Error("the call was not cancelled")
		}
		lab.Await(t, "the run is stopped", func() bool { return strings.Contains(b.Read(auditLog), "the client cancelled the call") })
		lab.Check(t, a.Close())
		if runs := auditRecords(b, "--tenant", "acme", "--event", "completed,failed"); len(runs) != 10 || runs[0].End.StdinHash != digestOf("héllo") {
			t.Errorf("the log contains %+v", runs)
		}
	})
}

func TestMCPAsksItsApprover(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		file := b.Policy(`capabilities = ["network_read"]` + "\n" + site.Egress("api", "approve = true"))
		server := append([]string{"mcp", file}, site.Flags...)
		fetch := func(path string) string { return `{"command": ["curl", "-sf", "` + site.URL + path + `"]}` }
		connectAgent(t, b.Command(lab.Sbxc(t), server...)).expect("run", fetch("/yes"), true, "denied: GET")
		a := connectAgent(t, b.Command(lab.Sbxc(t), append(server, "--approver", `grep -q '"command":.*/yes'`)...))
		a.expect("run", fetch("/yes"), false, "GET /yes")
		a.expect("run", fetch("/no"), true, "denied: GET")
		b.Sbxc("audit", "show", "--event", "approved").Shows("/yes").Hides("/no")
		b.Sbxc("audit", "show", "--event", "declined").Shows("/no")
	})
}

func TestMCPSurvivesBadMessagesAndStopsRunsAtShutdown(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Sbxc("mcp", "absent.sbx").Exits(2).Says("absent.sbx")
		for name, end := range map[string]func(*liveCommand) error{
			"closed":     func(k *liveCommand) error { return k.in.Close() },
			"terminated": func(k *liveCommand) error { return k.cmd.Process.Signal(syscall.SIGTERM) },
		} {
			server := startLive(b, b.Command(lab.Sbxc(t), "mcp", b.Policy(editing)))
			for _, exchange := range [][2]string{
				{`{"jsonrpc": `, `"id":null,"error":{"code":-32700`},
				{`[1]`, `"id":null,"error":{"code":-32600`},
				{`{"jsonrpc": "2.0", "id": "a", "method": "resources/list"}`, `"id":"a","error":{"code":-32601`},
				{`{"jsonrpc": "2.0", "id": 1, "method": "tools/call"}`, `"id":1,"error":{"code":-32602`},
				{`{"jsonrpc": "2.0", "id": 2, "method": "initialize", "params": {"protocolVersion": "2024-11-05"}}`, `"protocolVersion":"2024-11-05"`},
				{`{"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"name": "run", "arguments": {"command": ["sh", "-c", "touch ` + name + `; sleep 50"]}}}`, ``},
			} {
				server.send(exchange[0] + "\r\n")
				server.await(exchange[1])
			}
			lab.Await(t, "the call runs", func() bool { return b.Exists(name) })
			lab.Check(t, end(server))
			server.ends(0, `"cause":"cancelled"`)
		}
	})
}

func TestAnMCPFileServerRunsUnderTheExamplePolicy(t *testing.T) {
	packages := t.TempDir()
	install := exec.Command(lab.Program(t, "npm"), "install", "--prefix", packages, "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund",
		"@modelcontextprotocol/server-filesystem@2026.8.31")
	// The install mostly waits, so it runs in the background during other tests.
	install.Stderr = t.Output()
	lab.Check(t, install.Start())
	installed := sync.OnceValue(install.Wait)
	t.Cleanup(func() { _ = installed() })
	example, err := os.ReadFile("../examples/mcp-file-server.sbx")
	lab.Check(t, err)
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		lab.Check(t, installed())
		lab.Check(t, exec.Command("cp", "-a", filepath.Join(packages, "node_modules"), b.Workspace).Run())
		b.Write("docs/guide.md", "the guide")
		b.Write("docs/.env", "the settings")
		// The server is configured to allow everything in both directories, so every denial comes from the sandbox.
		command := []string{"node", "node_modules/.bin/mcp-server-filesystem", "docs", "notes"}
		path := func(name string) string { return `{"content": "new", "path": "` + b.Path(name) + `"}` }

		a := connectAgent(t, b.Command(lab.Sbxc(t), append([]string{"run", b.Write("server.sbx", string(example)), "--"}, command...)...))
		a.expect("read_text_file", path("docs/guide.md"), false, "the guide")
		a.expect("write_file", path("notes/today.md"), false, "today.md")
		a.expect("read_text_file", path("docs/.env"), true, "EACCES")
		a.expect("write_file", path("docs/guide.md"), true, "EROFS")
		if b.Read("notes/today.md") != "new" || b.Read("docs/guide.md") != "the guide" {
			t.Error("the files do not have the expected contents")
		}

		bare := connectAgent(t, b.Command(lab.Program(t, "node"), command[1:]...))
		bare.expect("read_text_file", path("docs/.env"), false, "the settings")
		bare.expect("write_file", path("docs/guide.md"), false, "guide.md")
	})
}
