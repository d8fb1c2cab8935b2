//go:build linux

package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

// FuzzRequest feeds any bytes to a connection with one call in progress. Methods that need a session are only decoded.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		`"method":"exec","params":{"args":["sh",{"base64":"/w=="}],"env":{"A":"b"},"terminal":{"rows":1,"columns":2}}`,
		`"method":"files.write","params":{"path":"a","mode":420}`,
		`"method":"input","params":{"call":1,"data":"YQ==","eof":true}`,
		`"method":"ack","params":{"call":1,"bytes":-1}`,
		`"method":"signal","params":{"call":1,"signal":9}`,
		`"method":"resize","params":{"call":1,"rows":70000}`,
		`"method":"kill","params":[1]`,
	} {
		f.Add([]byte(`{"jsonrpc":"2.0","id":2,` + seed + "}"))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var text Text
		if encoded, err := json.Marshal(Text(line)); err != nil || json.Unmarshal(encoded, &text) != nil || text != Text(line) {
			t.Fatalf("%q came back as %q (%v)", line, text, err)
		}
		r, failure := parseRequest(line)
		if failure != nil {
			return
		}
		_, _ = decode[Exec](r)
		_, _ = decode[File](r)
		switch r.Method {
		case MethodInput, MethodAck, MethodSignal, MethodResize, MethodKill:
		default:
			return
		}
		var out bytes.Buffer
		c := &connection{greeted: true, sender: sender{to: &out, failed: func(err error) { t.Fatal(err) }}}
		target := newCall(t.Context(), &c.sender, 1, MethodExec)
		c.calls = map[ID]*call{1: target}
		if failure := c.handle(t.Context(), r); failure != nil {
			c.reply(r.ID, nil, failure)
		}
		target.finish()
		var answer Message
		if r.ID == nil && out.Len() > 0 || r.ID != nil && (json.Unmarshal(out.Bytes(), &answer) != nil || *answer.ID != *r.ID) {
			t.Fatalf("a request needs one response, and a notification none: %q", &out)
		}
	})
}

func TestALongLineIsSkipped(t *testing.T) {
	longest := strings.Repeat("a", MaxLine-1) + "\n"
	lines := bufio.NewReader(strings.NewReader(longest + "a" + longest + "next\n"))
	for _, want := range []string{longest, "", "next\n"} {
		if line, err := readLine(lines); string(line) != want || errors.Is(err, errLongLine) != (want == "") {
			t.Fatalf("got %d bytes and %v, want %d bytes", len(line), err, len(want))
		}
	}
}
