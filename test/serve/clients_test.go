package serve

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestABadClientCostsOnlyItsOwnCommand(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := start(b)
		box := s.create(acme)
		bystander := box.spawn(`read line; echo "got $line"`)

		// A client that stops reading pauses its command, and loses nothing once it reads again.
		const flood = "head -c 30000000 /dev/zero; touch "
		stalled, dropped := box.spawn(flood+"resumed"), box.spawn(flood+"detached")
		box.works()
		equal(t, "the server has buffered a stalled stream", b.Exists(box.workspace()+"/resumed"), false)
		o := finish(t, stalled)
		equal(t, "the length of the output", len(o.output), 30_000_000)
		equal(t, "the status", o.exit, 0)

		// A command whose client disconnects goes on in the background.
		dropped.Close()
		eventually(t, "the command has finished", func() bool { return b.Exists(box.workspace() + "/detached") })

		// A timeout needs no reader.
		box.spawn("exec head -c 90000000 /dev/zero", "Connect-Timeout-Ms", "200")
		eventually(t, "only the bystander runs", func() bool {
			return strings.Count(s.expect(http.StatusOK, "POST /process.Process/List", nil, box.with()...), `"pid"`) == 1
		})
		equal(t, "the code of a timeout", finish(t, box.spawn("sleep 600", "Connect-Timeout-Ms", "50")).failure.Code, connect.DeadlineExceeded)

		for _, garbage := range []string{
			"", "\x00\x00", "\x00\xff\xff\xff\xff", "\x00\x00\x00\x00\x09{}", "\x00\x00\x00\x00\x02{}", "\x00\x00\x00\x00\x03[1]", script("true") + "x", script("a\x00b"),
		} {
			text := s.expect(http.StatusOK, startRoute, garbage, box.with("Content-Type", connect.StreamType)...)
			equal(t, "the code for garbage", finish(t, strings.NewReader(text)).failure.Code, connect.InvalidArgument)
		}
		s.expect(http.StatusBadRequest, "POST /process.Process/SendInput", `{"process": {"pid": -1}}`, box.with()...)
		s.expect(http.StatusBadRequest, "POST /process.Process/SendSignal", `{"process": {"pid": 1}, "signal": {}}`, box.with()...)
		s.expect(http.StatusUnsupportedMediaType, "POST /process.Process/List", "\x08\x01", box.with("Content-Type", "application/proto")...)
		s.expect(http.StatusBadRequest, "POST /files?path=x", "not gzip", box.with("Content-Encoding", "gzip")...)
		s.expect(http.StatusBadRequest, "POST /files", "--a\r\ncut", box.with("Content-Type", "multipart/form-data; boundary=a")...)
		s.expect(http.StatusBadRequest, "GET /files?path=a%00b", nil, box.with()...)
		s.expect(http.StatusRequestEntityTooLarge, "POST /sandboxes", strings.Repeat(" ", connect.MaxMessage+1), key(acme)...)
		for _, raw := range []string{
			"\x16\x03\x01 not HTTP\r\n\r\n",
			"POST /files?path=half HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\nE2b-Sandbox-Id: " + box.SandboxID + "\r\nX-Access-Token: " + box.EnvdAccessToken + "\r\n\r\nhalf",
		} {
			conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
			lab.Check(t, err)
			_, err = io.WriteString(conn, raw)
			lab.Check(t, err)
			box.works()
			defer conn.Close()
		}

		s.expect(http.StatusOK, "POST /process.Process/SendInput", object{"process": object{"pid": 1}, "input": object{"stdin": []byte("it\n")}}, box.with()...)
		equal(t, "the bystander's outcome", finish(t, bystander), outcome{output: "got it\n"})
		// The upload that has stalled halfway does not keep the sandbox alive.
		s.expect(http.StatusNoContent, "DELETE /sandboxes/"+box.SandboxID, nil, key(acme)...)
	})
}
