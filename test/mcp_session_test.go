package test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// sessionPolicy lets commands edit the workspace, except for .env files.
const sessionPolicy = `capabilities = ["full_file", "spawn_process"]
paths {
  write = ["./"]
  deny  = ["./**/.env"]
}
`

func TestMCPSessionKeepsOneSandbox(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Mkdir("sub")
		a := connectAgent(t, b.Command(lab.Sbxc(t), "mcp", b.Policy(sessionPolicy), "--session"))
		a.expect("run", `{"command": ["sh", "-c", "cat >/tmp/kept; sleep 50 & echo $! >/tmp/pid"], "stdin": "héllo"}`, false, `"exit":0`)
		a.expect("run", `{"command": ["sleep", "50"], "timeout": 0.05}`, true, `"exit":124`)
		a.expect("run", `{"command": ["sh", "-c", "kill -0 $(cat /tmp/pid) && cat /tmp/kept"], "timeout": 1e99}`, false, `"stdout":"héllo"`)
		a.expect("run", `{"command": ["sh", "-c", "echo $N ${PWD##*/}"], "cwd": "sub", "env": {"N": "7"}}`, false, `"stdout":"7 sub\n"`)
		a.expect("run", `{"command": ["sh", "-c", "echo >.env"]}`, true, "denied: write ./.env")
		a.expect("run", `{"command": ["sh", "-c", "(until test -e go; do sleep 0.02; done; touch .env; touch tried) 2>/dev/null &"]}`, false, `"exit":0`)
		b.Write("go", "")
		lab.Await(t, "the background process has tried", func() bool { return b.Exists("tried") })
		a.expect("run", `{"command": ["true"]}`, false, "outside any running command: write ./.env")
		a.expect("run", `{"command": ["absent"]}`, true, `"cause":"not-found"`)
		a.expect("run", `{"command": ["true"], "timeout": 0}`, true, "a positive number")
		a.expect("explain", `{"access": "read ./.env"}`, false, `"effect":"deny"`)
		lab.Check(t, a.Close())
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestMCPSessionFiles(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write(".env", "private")
		b.Link("link", b.Write("~/key", "private"))
		b.Write("long", "a"+strings.Repeat("é", 40_000)+"end")
		for i := range 1001 {
			b.Write(fmt.Sprintf("many/%04d", i), "")
		}
		a := connectAgent(t, b.Command(lab.Sbxc(t), "mcp", b.Policy(sessionPolicy), "--session"))
		a.expect("write_file", `{"path": "new/a.txt", "content": "héllo"}`, false, `"size":6`)
		if got := b.Read("new/a.txt"); got != "héllo" {
			t.Errorf("the file holds %q", got)
		}
		a.expect("read_file", `{"path": "new/a.txt"}`, false, `"content":"héllo"`, `"encoding":"utf-8"`)
		a.expect("write_file", `{"path": "/tmp/b", "content": "/wA=", "encoding": "base64"}`, false, `"size":2`)
		a.expect("read_file", `{"path": "/tmp/b"}`, false, `"content":"/wA="`, `"encoding":"base64"`)
		a.expect("read_file", `{"path": "long"}`, false, `"encoding":"utf-8"`, `"next_offset":65535`)
		a.expect("read_file", `{"path": "long", "offset": 65535}`, false, `"content":"éé`, `éend"`)
		a.expect("list_files", `{}`, false, `"name":"new"`, `"type":"directory"`, `"type":"symlink"`)
		a.expect("list_files", `{"path": "many"}`, false, `"name":"0999"`, `"next_offset":1000`)
		a.expect("list_files", `{"path": "many", "offset": 1000}`, false, `"entries":[{"name":"1000"`)

		a.expect("read_file", `{"path": ".env"}`, true, "permission denied")
		a.expect("read_file", `{"path": "link"}`, true, "no such file")
		a.expect("write_file", `{"path": ".env", "content": ""}`, true, "write .env")
		a.expect("write_file", `{"path": "new/a.txt"}`, true, `takes \"path\" and \"content\"`)
		a.expect("write_file", `{"path": "new/a.txt", "content": "?", "encoding": "base64"}`, true, "not base64")
		if got := b.Read(".env") + b.Read("new/a.txt"); got != "privatehéllo" {
			t.Errorf("the refused calls left %q", got)
		}
	})
}

func TestMCPSessionReportsProgress(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	// The command ends only once the client has seen its line.
	options := &mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
		if r.Params.ProgressToken == "build" && r.Params.Message == "step 2" && r.Params.Progress > 0 {
			b.Write("seen", "")
		}
	}}
	server := b.Command(lab.Sbxc(t), "mcp", b.Policy(sessionPolicy), "--session")
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	lab.Check(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{
		Meta: mcp.Meta{"progressToken": "build"}, Name: "run",
		Arguments: json.RawMessage(`{"command": ["sh", "-c", "echo step 1; echo step 2; until test -e seen; do sleep 0.05; done"], "timeout": 30}`),
	})
	if err != nil || result.IsError {
		t.Fatalf("got %+v, %v", result, err)
	}
}

func TestMCPSessionSaysWhyItEnded(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	a := connectAgent(t, b.Command(lab.Sbxc(t), "mcp", b.Policy(sessionPolicy+`quota { timeout = "1s" }`), "--session"))
	a.expect("run", `{"command": ["sleep", "50"]}`, true, "quota.timeout")
	a.expect("run", `{"command": ["true"]}`, true, "quota.timeout")
	a.expect("list_files", `{}`, true, "quota.timeout")
}
