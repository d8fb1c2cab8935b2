package serve

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestEveryRouteRefusesAnotherTenantsToken(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := start(b)
		own, other := s.create(acme), s.create(globex)
		own.spawn("exec sleep 600")
		own.expect(http.StatusOK, "POST /files?path=note", "private", own.with()...)

		first := object{"pid": 1}
		for _, route := range []struct {
			name   string
			body   any
			status int
		}{
			{"GET /health", nil, 204},
			{"GET /files?path=note", nil, 200},
			{"POST /files?path=new", "text", 200},
			{"POST /filesystem.Filesystem/Stat", object{"path": "note"}, 200},
			{"POST /filesystem.Filesystem/ListDir", object{"path": "."}, 200},
			{"POST /filesystem.Filesystem/MakeDir", object{"path": "dir"}, 200},
			{"POST /filesystem.Filesystem/Move", object{"source": "new", "destination": "dir/new"}, 200},
			{"POST /filesystem.Filesystem/Remove", object{"path": "dir"}, 200},
			{"POST /filesystem.Filesystem/CreateWatcher", object{"path": "."}, 501},
			{startRoute, script("true"), 200},
			{"POST /process.Process/Connect", string(connect.Envelope(object{"process": object{"pid": 2}})), 200},
			{"POST /process.Process/List", object{}, 200},
			{"POST /process.Process/Update", object{"process": first}, 400},
			{"POST /process.Process/SendInput", object{"process": first, "input": object{"stdin": []byte("x")}}, 200},
			{"POST /process.Process/CloseStdin", object{"process": first}, 200},
			{"POST /process.Process/SendSignal", object{"process": first, "signal": 9}, 200},
			{"GET /metrics", nil, 501},
		} {
			for _, token := range []string{"", globex, acme, operator, other.EnvdAccessToken, other.TrafficAccessToken, own.TrafficAccessToken} {
				s.expect(http.StatusUnauthorized, route.name, route.body, own.with("X-Access-Token", token, "X-API-Key", token)...)
			}
			headers := own.with()
			if strings.HasSuffix(route.name, "Start") || strings.HasSuffix(route.name, "Connect") {
				headers = own.with("Content-Type", connect.StreamType)
			}
			s.expect(route.status, route.name, route.body, headers...)
		}

		for _, route := range []string{"GET /sandboxes", "GET /v2/sandboxes", "POST /sandboxes", "POST /v2/sandboxes", "GET /templates", "GET /metrics"} {
			for _, token := range []string{"", "wrong", own.EnvdAccessToken} {
				s.expect(http.StatusUnauthorized, route, nil, key(token)...)
			}
		}
		list := s.expect(http.StatusOK, "GET /v2/sandboxes", nil, key(globex)...)
		contains(t, list, other.SandboxID)
		equal(t, "the list shows the other's sandbox", strings.Contains(list, own.SandboxID), false)
		s.expect(http.StatusForbidden, "GET /metrics", nil, key(acme)...)
		s.expect(http.StatusForbidden, "GET /v2/sandboxes", nil, key(operator)...)
		contains(t, s.expect(http.StatusOK, "GET /metrics", nil, "Authorization", "Bearer "+operator),
			"sbxc_sandboxes{tenant=\"acme\"} 1\n", `sbxc_requests_total{tenant="globex",code="201"} 1`)
		s.expect(http.StatusForbidden, "GET /v2/sandboxes", nil, "X-API-Key", acme, "Origin", "https://example.com")

		for _, route := range []struct {
			format string
			status int
		}{
			{"GET /sandboxes/%s", 200}, {"POST /sandboxes/%s/connect", 200}, {"POST /v2/sandboxes/%s/connect", 200},
			{"POST /sandboxes/%s/timeout", 204}, {"POST /sandboxes/%s/pause", 501}, {"DELETE /sandboxes/%s", 204},
		} {
			name, body := fmt.Sprintf(route.format, own.SandboxID), object{"timeout": 500}
			equal(t, "the answer about another's sandbox", s.expect(http.StatusNotFound, name, body, key(globex)...),
				s.expect(http.StatusNotFound, fmt.Sprintf(route.format, "missing"), body, key(globex)...))
			s.expect(http.StatusUnauthorized, name, body, key(other.EnvdAccessToken)...)
			s.expect(route.status, name, body, key(acme)...)
		}
		equal(t, "the workspace of a killed sandbox exists", b.Exists(own.workspace()), false)
		s.expect(http.StatusBadGateway, "GET /health", nil, own.with()...)
		other.works()
	})
}

func TestALinkReachesNothingOfAnotherTenant(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := start(b)
		own, other := s.create(acme), s.create(globex)
		other.expect(http.StatusOK, "POST /files?path=note", "private", other.with()...)
		equal(t, "making the links", own.run(fmt.Sprintf("echo mine >mine; ln -s mine good; ln -s %s dir; ln -s ../%s/note file; ln -s %s log",
			other.workspace(), other.SandboxID, b.Path("~/.local/state/sbxc/audit.jsonl"))), outcome{})
		equal(t, "a link within the sandbox", s.expect(http.StatusOK, "GET /files?path=good", nil, own.with()...), "mine\n")

		for _, name := range []string{"file", "dir/note", "log", "../" + other.SandboxID + "/note", other.workspace() + "/note"} {
			s.expect(http.StatusNotFound, "GET /files?path="+name, nil, own.with()...)
			equal(t, "the status of cat", own.run("cat "+name).exit, 1)
		}
		s.expect(http.StatusNotFound, "POST /filesystem.Filesystem/ListDir", object{"path": "dir/"}, own.with()...)
		s.fetch("POST /files?path=file", "changed", own.with()...)
		s.fetch("POST /files?path=dir/added", "added", own.with()...)
		s.fetch("POST /filesystem.Filesystem/Move", object{"source": "dir/note", "destination": "taken"}, own.with()...)
		s.fetch("POST /filesystem.Filesystem/Remove", object{"path": "dir/note"}, own.with()...)
		// The server's own removal of the workspace must follow no link either, and get past a directory that is closed.
		equal(t, "closing a directory", own.run("mkdir -p shut/in; touch shut/in/file; chmod 0 shut/in shut"), outcome{})
		s.expect(http.StatusNoContent, "DELETE /sandboxes/"+own.SandboxID, nil, key(acme)...)
		equal(t, "the workspaces", len(s.workspaces()), 1)
		equal(t, "the other's files", other.run("ls; cat note"), outcome{output: "note\nprivate"})
	})
}

func TestAFloodCostsOnlyItsTenant(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := start(b, "--tenant-sandboxes", "2", "--tenant-requests", "6")
		own, filler, other := s.create(acme), s.create(acme), s.create(globex)
		contains(t, s.expect(http.StatusTooManyRequests, "POST /sandboxes", object{"templateID": "base"}, key(acme)...), "2 sandboxes")
		s.create(globex).works()

		if o := filler.run("head -c 100000000 /dev/zero >big"); o.exit == 0 {
			t.Fatal("a write of three times quota.disk has succeeded")
		}
		other.works()

		for range 6 {
			own.spawn("head -c 50000000 /dev/zero; exec sleep 600")
		}
		s.expect(http.StatusTooManyRequests, "GET /health", nil, own.with()...)
		s.expect(http.StatusTooManyRequests, "GET /sandboxes", nil, key(acme)...)
		other.works()
		s.expect(http.StatusOK, "GET /healthz", nil)
		s.expect(http.StatusNoContent, "DELETE /sandboxes/"+own.SandboxID, nil, key(acme)...)
		eventually(t, "the streams of the killed sandbox are closed", func() bool {
			return strings.Contains(s.expect(http.StatusOK, "GET /metrics", nil, key(operator)...), `sbxc_open_requests{tenant="acme"} 0`)
		})
		s.create(acme).works()
	})
}

// echoServer answers on port 3000 with its directory and the request, or after an upgrade with a line in capitals.
const echoServer = `exec python3 -c '
import http.server as h, os
class Echo(h.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"); self.wfile.write(self.rfile.readline().upper()); return
        self.send_response(200); self.end_headers(); self.wfile.write((os.getcwd() + self.path + str(self.headers)).encode())
h.HTTPServer(("127.0.0.1", 3000), Echo).serve_forever()'`

// upgrades shows that an upgraded connection to [echoServer] carries data both ways.
func (b *sandbox) upgrades() {
	// A client's timeout would hide the writing half of an upgraded connection.
	b.client.Timeout = 0
	upgraded, err := b.try("GET /", nil, b.with("E2b-Sandbox-Port", "3000", "Connection", "Upgrade", "Upgrade", "websocket")...)
	lab.Check(b.T, err)
	defer upgraded.Body.Close()
	equal(b.T, "the status of an upgrade", upgraded.StatusCode, http.StatusSwitchingProtocols)
	_, err = io.WriteString(upgraded.Body.(io.Writer), "both ways\n")
	lab.Check(b.T, err)
	echo, _ := bufio.NewReader(upgraded.Body).ReadString('\n')
	equal(b.T, "the echo", echo, "BOTH WAYS\n")
}

func TestPublishedPortsNeedTheSandboxsToken(t *testing.T) {
	lab.Program(t, "python3")
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := start(b)
		own, other := s.create(acme), s.create(globex)
		port := func(box *sandbox, number, token string) []string {
			return []string{"Host", number + "-" + box.SandboxID + ".localhost", "E2b-Traffic-Access-Token", token}
		}
		contains(t, s.expect(http.StatusBadGateway, "GET /", nil, port(own, "3000", own.TrafficAccessToken)...), "nothing in the sandbox answers")
		for _, box := range []*sandbox{own, other} {
			box.spawn(echoServer)
		}
		for _, box := range []*sandbox{own, other} {
			var text string
			eventually(t, "the port answers", func() bool {
				var status int
				status, text = s.fetch("GET /healthz?a=b", nil, port(box, "3000", box.TrafficAccessToken)...)
				return status == http.StatusOK
			})
			contains(t, text, box.workspace()+"/healthz?a=b")
			equal(t, "the workload sees the token", strings.Contains(text, box.TrafficAccessToken), false)
		}
		own.upgrades()

		// Each connection gives its place in quota.connections back.
		for range 70 {
			s.expect(http.StatusOK, "GET /", nil, own.with("E2b-Sandbox-Port", "3000")...)
		}
		for _, token := range []string{"", globex, other.TrafficAccessToken, other.EnvdAccessToken} {
			s.expect(http.StatusUnauthorized, "GET /", nil, port(own, "3000", token)...)
		}
		contains(t, s.expect(http.StatusBadGateway, "GET /", nil, port(own, "3001", own.TrafficAccessToken)...), "network.listen")

		listeners, table := 0, b.Read("/proc/net/tcp")
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.cmd.Process.Pid))
		lab.Check(t, err)
		for line := range strings.Lines(table) {
			for _, fd := range descriptors {
				target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", s.cmd.Process.Pid, fd.Name()))
				if fields := strings.Fields(line); fields[3] == "0A" && target == "socket:["+fields[9]+"]" {
					listeners++
				}
			}
		}
		equal(t, "the server's listeners on the host", listeners, 1)
	})
}

func TestIdleConnectionsCrowdOutOnlyEachOther(t *testing.T) {
	s := start(lab.NewBox(t, false))
	box := s.create(acme)
	stream := box.spawn("until [ -e done ]; do sleep 0.05; done; echo survived")
	flood := make([]net.Conn, 1100)
	for i := range flood {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		lab.Check(t, err)
		defer conn.Close()
		// An answered request leaves the connection open for two minutes.
		_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
		lab.Check(t, err)
		flood[i] = conn
	}
	lab.Check(t, flood[0].SetReadDeadline(time.Now().Add(30*time.Second)))
	if _, err := io.ReadAll(flood[0]); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the oldest connection of the flood is still open")
	}
	box.run("touch done")
	contains(t, finish(t, stream).output, "survived")
	s.create(globex).works()
}

func TestATemplateWithoutADiskQuotaGetsOne(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		addTemplate(b, "plain", `capabilities = ["full_file", "spawn_process"]
			paths { write = ["./"] }
			quota { file_size = "unlimited" }`)
		s := start(b)
		box := s.createWith(acme, object{"templateID": "plain"})
		contains(t, s.expect(http.StatusOK, "GET /sandboxes/"+box.SandboxID, nil, key(acme)...), `"diskSizeMB":2048`)
		equal(t, "the status of a small allocation", box.run("fallocate -l 1M small").exit, 0)
		if box.run("fallocate -l 3G big && sleep 20").exit == 0 {
			t.Error("the sandbox has kept 3 GiB")
		}
	})
}
