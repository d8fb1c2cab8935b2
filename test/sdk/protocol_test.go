//go:build linux

package sdk

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/session/rpc"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const editing = `capabilities = ["full_file", "spawn_process"]
paths { write = ["./"] }`

// client speaks the protocol line by line, so that it can break the rules.
type client struct {
	t        *testing.T
	in, out  *os.File
	messages *json.Decoder
	// output counts each call's bytes, and responses has those that no one has asked for yet. The null id is 0.
	output    map[rpc.ID]int
	responses map[rpc.ID]rpc.Message
}

func connect(t *testing.T, cmd *exec.Cmd) *client {
	childIn, in, err := os.Pipe()
	lab.Check(t, err)
	out, childOut, err := os.Pipe()
	lab.Check(t, err)
	cmd.Stdin, cmd.Stdout, cmd.SysProcAttr.Setsid = childIn, childOut, true
	lab.Check(t, cmd.Start())
	childIn.Close()
	childOut.Close()
	t.Cleanup(func() { in.Close(); out.Close(); _ = cmd.Wait() })
	lab.Check(t, out.SetDeadline(time.Now().Add(2*time.Minute)))
	return &client{t, in, out, json.NewDecoder(out), map[rpc.ID]int{}, map[rpc.ID]rpc.Message{}}
}

func greeted(t *testing.T, cmd *exec.Cmd) *client {
	c := connect(t, cmd)
	c.send(1, "hello", `{"version":1}`).expect(1, `"session"`)
	return c
}

func (c *client) line(text string) *client {
	_, err := io.WriteString(c.in, text+"\r\n")
	lab.Check(c.t, err)
	return c
}

func (c *client) send(id int, method, params string) *client {
	return c.line(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params))
}

func (c *client) receive() (m rpc.Message) {
	c.t.Helper()
	lab.Check(c.t, c.messages.Decode(&m))
	switch {
	case m.Method == rpc.MethodOutput:
		var output rpc.Output
		lab.Check(c.t, json.Unmarshal(m.Params, &output))
		c.output[output.Call] += len(output.Data)
	case m.ID != nil:
		c.responses[*m.ID] = m
	case m.Method == "":
		c.responses[0] = m
	}
	return m
}

// expect waits for a response, whose JSON must contain a text.
func (c *client) expect(id rpc.ID, want string) {
	c.t.Helper()
	for c.responses[id].JSONRPC == "" {
		c.receive()
	}
	got, err := json.Marshal(c.responses[id])
	if delete(c.responses, id); err != nil || !strings.Contains(string(got), want) {
		c.t.Fatalf("the response lacks %s: %s", want, got)
	}
}

func code(c rpc.Code) string { return fmt.Sprintf(`"code":%d,`, c) }

func session(b *lab.Box) *exec.Cmd { return b.Command(lab.Sbxc(b.T), "session", b.Policy(editing)) }

func TestGarbageCostsNoCommand(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		c := connect(t, session(b))
		c.send(1, "info", "{}").expect(1, code(rpc.CodeVersion))
		c.send(1, "hello", `{"version":2}`).expect(1, code(rpc.CodeVersion))
		c.line("\ufeff"+`{"jsonrpc":"2.0","id":1,"method":"hello","params":{"version":1}}`).expect(1, b.Workspace)
		c.send(2, "exec", `{"args":["cat"],"stdin":true}`)
		c.line("\x00\xff{").expect(0, code(rpc.CodeParse))
		c.line(strings.Repeat("[", 1<<20)).expect(0, `"code":-32`)
		c.line(strings.Repeat("x", 2*rpc.MaxLine)).expect(0, code(rpc.CodeLimit))
		c.line(`{"jsonrpc":"2.0","id":"a","method":"info"}`).expect(0, code(rpc.CodeInvalidRequest))
		c.send(2, "exec", `{"args":["true"]}`).expect(2, code(rpc.CodeInvalidRequest))
		c.send(3, "nothing", "{}").expect(3, code(rpc.CodeNoMethod))
		c.send(3, "exec", `{"args":["true"],"timeout":1}`).expect(3, code(rpc.CodeInvalidParams))
		c.send(3, "ack", `{"call":2,"bytes":1}`).expect(3, code(rpc.CodeInvalidParams))
		c.send(3, "kill", `{"call":99}`).expect(3, code(rpc.CodeNoCall))
		c.send(3, "input", `{"call":2,"data":"YWJj","eof":true}`).expect(2, `"exit":0`)
		if c.output[2] != 3 {
			t.Errorf("cat printed %d bytes, want 3", c.output[2])
		}
	})
}

func TestOutputWaitsForItsAck(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		c := greeted(t, session(b))
		c.send(2, "exec", `{"args":["yes"]}`)
		for _, want := range []int{rpc.Window, rpc.Window + 10} {
			for c.output[2] < want {
				c.receive()
			}
			if c.send(3, "exec", `{"args":["true"]}`).expect(3, `"exit":0`); c.output[2] != want {
				t.Fatalf("%d bytes were sent, want %d", c.output[2], want)
			}
			c.send(3, "ack", `{"call":2,"bytes":10}`).expect(3, `"result"`)
		}
		c.send(3, "kill", `{"call":2}`).expect(2, `"cause":"cancelled"`)
	})
}

func TestBadInputCancelsOnlyItsCall(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		c := greeted(t, session(b))
		c.send(2, "exec", `{"args":["sh","-c","cat; touch complete"],"stdin":true}`)
		c.send(3, "input", `{"call":2,"data":"YWJj"}`).expect(3, `"result"`)
		c.send(3, "input", `{"call":2,"data":"not base64"}`).expect(3, code(rpc.CodeInvalidParams))
		if c.expect(2, `"cause":"cancelled"`); b.Exists("./complete") {
			t.Error("the command took a part of its input for the whole")
		}
		c.send(4, "exec", `{"args":["sleep","100"],"stdin":true}`)
		for n := range 2 * rpc.MaxPendingInputs {
			c.send(10+n, "input", `{"call":4,"data":"`+base64.StdEncoding.EncodeToString(make([]byte, rpc.MaxChunk))+`"}`)
		}
		c.expect(4, "input messages are unread")
		c.send(5, "exec", `{"args":["true"]}`).expect(5, `"exit":0`)
	})
}

func TestCallsAreLimited(t *testing.T) {
	// Each of these commands waits for the end of its input, and so has no process yet.
	b := lab.NewBox(t, false)
	c := greeted(t, b.Command(lab.Sbxc(t), "session", b.Policy(editing+"\ninput { reject = [\"DROP\"] }")))
	for n := range rpc.MaxCalls {
		c.send(10+n, "exec", `{"args":["true"],"stdin":true}`)
	}
	c.send(2, "files.list", `{"path":"."}`).expect(2, code(rpc.CodeLimit))
	c.send(3, "input", `{"call":10,"eof":true}`).expect(10, `"exit":0`)
	c.send(2, "files.list", `{"path":"."}`).expect(2, `"result"`)
}

func TestASessionEndsWithAClientThatNeverReads(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := session(b)
		c := greeted(t, cmd)
		c.send(2, "exec", `{"args":["yes"]}`).receive()
		c.in.Close()
		lab.Check(t, cmd.Wait())
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestASessionEndsWithItsParentThoughItsInputStaysOpen(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		parent := b.Command("/bin/sh", append([]string{"-c", `"$@"; :`, "sh"}, session(b).Args...)...)
		c := greeted(t, parent)
		c.send(2, "exec", `{"args":["sleep","100"]}`).receive()
		lab.Check(t, parent.Process.Kill())
		c.expect(2, "owner exited")
		_, err := io.Copy(io.Discard, c.out)
		lab.Check(t, err)
	})
}
