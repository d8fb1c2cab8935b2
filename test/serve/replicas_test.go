package serve

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// The replicas must know each other's ports before they start, so each test has a network of its own.
const replicaURLs = "http://127.0.0.1:808{0..2}"

func replicaKey(b *lab.Box) string {
	return b.Write(filepath.Join(b.Base, "secrets", "replica-key"), strings.Repeat("key of the replicas ", 2))
}

// startReplica starts one of three replicas. Later flags replace earlier ones.
func startReplica(b *lab.Box, ordinal int, flags ...string) *server {
	b.T.Helper()
	return start(b, append([]string{
		"--listen", fmt.Sprint("127.0.0.1:808", ordinal), "--workspaces", b.Path(fmt.Sprint("~/workspaces-", ordinal)),
		"--replica", fmt.Sprint(ordinal), "--replica-urls", replicaURLs, "--replica-key", replicaKey(b),
	}, flags...)...)
}

// through returns the sandbox as a client of another server sees it.
func (b sandbox) through(s *server) *sandbox {
	b.server = s
	return &b
}

// listed returns the ids on one page of a tenant's sandboxes, and the response's headers.
func (s *server) listed(token, query string) (ids []string, header http.Header) {
	s.T.Helper()
	response, err := s.try("GET /v2/sandboxes?"+query, nil, "Authorization", "Bearer "+token)
	lab.Check(s.T, err)
	defer response.Body.Close()
	equal(s.T, "the status of a listing", response.StatusCode, http.StatusOK)
	var page []struct{ SandboxID string }
	lab.Check(s.T, json.NewDecoder(response.Body).Decode(&page))
	for _, each := range page {
		ids = append(ids, each.SandboxID)
	}
	return ids, response.Header
}

func (s *server) lists(token, query string, want ...*sandbox) http.Header {
	s.T.Helper()
	ids, header := s.listed(token, query)
	if !slices.EqualFunc(ids, want, func(id string, box *sandbox) bool { return id == box.SandboxID }) {
		s.T.Fatalf("the listing with %q has %q, want %d others", query, ids, len(want))
	}
	return header
}

func TestAnIDLeadsToItsReplica(t *testing.T) {
	lab.Program(t, "python3")
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		front, owner := startReplica(b, 0), startReplica(b, 1)
		box := owner.create(acme).through(front)
		front.create(acme).through(owner).works()
		contains(t, box.run("pwd").output, "/workspaces-1/"+box.SandboxID)

		// Output arrives while the command runs, and input reaches it.
		stream := bufio.NewReader(box.spawn(`read line; echo "got $line"`))
		_, err := stream.Peek(1)
		lab.Check(t, err)
		front.expect(http.StatusOK, "POST /process.Process/SendInput", object{"process": object{"pid": 2}, "input": object{"stdin": []byte("it\n")}}, box.with()...)
		equal(t, "the outcome", finish(t, stream), outcome{output: "got it\n"})
		large := strings.Repeat("0123456789", 500_000)
		front.expect(http.StatusOK, "POST /files?path=a%20b", large, box.with()...)
		equal(t, "the file is as it was sent", front.expect(http.StatusOK, "GET /files?path=a%20b", nil, box.with()...) == large, true)

		box.spawn(echoServer)
		port, page := []string{"Host", "3000-" + box.SandboxID + ".localhost", "E2b-Traffic-Access-Token", box.TrafficAccessToken}, ""
		eventually(t, "the port answers", func() bool {
			status, text := front.fetch("GET /a%2Fb?z=1;y=100%&c=d", nil, port...)
			page = text
			return status == http.StatusOK
		})
		contains(t, page, box.SandboxID+"/a%2Fb?z=1;y=100%&c=d", "X-Forwarded-Host: 3000-"+box.SandboxID)
		equal(t, "the workload sees our headers", strings.Contains(page, box.TrafficAccessToken) || strings.Contains(page, "Sbxc-"), false)
		box.upgrades()

		route := "/sandboxes/" + box.SandboxID
		contains(t, front.expect(http.StatusOK, "POST "+route+"/connect", object{}, key(acme)...), box.EnvdAccessToken, `"domain":"localhost:8080"`)
		front.expect(http.StatusNoContent, "POST "+route+"/timeout", object{"timeout": 100}, key(acme)...)
		equal(t, "the description", front.expect(http.StatusOK, "GET "+route, nil, key(acme)...), owner.expect(http.StatusOK, "GET "+route, nil, key(acme)...))
		front.expect(http.StatusNoContent, "DELETE "+route, nil, key(acme)...)
		owner.expect(http.StatusNotFound, "GET "+route, nil, key(acme)...)
	})
}

func TestReplicasKeepTenantsApart(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		addTemplate(b, "peeks", fmt.Sprintf("capabilities = [\"full_file\", \"spawn_process\"]\npaths { read = [%q] }", filepath.Dir(replicaKey(b))+"/"))
		note := b.Write(filepath.Join(b.Base, "secrets", "note"), "public")
		front, owner := startReplica(b, 0, "--tenant-requests", "2"), startReplica(b, 1)
		own, other := owner.create(acme).through(front), owner.create(globex).through(front)

		mac, _, _ := strings.Cut(own.EnvdAccessToken, ".")
		for _, token := range []string{"", acme, globex, other.EnvdAccessToken, own.TrafficAccessToken, mac, mac + ".globex"} {
			for _, s := range []*server{front, owner} {
				s.expect(http.StatusUnauthorized, "GET /health", nil, own.with("X-Access-Token", token, "Sbxc-Forwarded", "1")...)
				s.expect(http.StatusUnauthorized, "GET /health", nil, own.with("X-Access-Token", token)...)
			}
		}
		missing := "sbx" + strings.Repeat("a", 26)
		for _, format := range []string{"GET /sandboxes/%s", "POST /sandboxes/%s/connect", "POST /sandboxes/%s/timeout", "DELETE /sandboxes/%s"} {
			answer := front.expect(http.StatusNotFound, fmt.Sprintf(format, own.SandboxID), nil, key(globex)...)
			for _, ordinal := range []string{"", "0", "1", "3", "99999"} {
				equal(t, "the answer about a missing sandbox", front.expect(http.StatusNotFound, fmt.Sprintf(format, missing+ordinal), nil, key(globex)...), answer)
			}
			front.expect(http.StatusUnauthorized, fmt.Sprintf(format, own.SandboxID), nil, "Sbxc-Forwarded", "1")
		}
		front.lists(globex, "", other)

		peeker := owner.createWith(acme, object{"templateID": "peeks"})
		equal(t, "reading the file beside the key", peeker.run("cat "+note), outcome{output: "public"})
		equal(t, "a sandbox can read the key", strings.Contains(peeker.run("cat "+replicaKey(b)).output, "key of"), false)

		// Forwarded streams count against their tenant on the replica that forwards them.
		own.spawn("exec sleep 600")
		own.spawn("exec sleep 600")
		front.expect(http.StatusTooManyRequests, "GET /health", nil, own.with()...)
		owner.expect(http.StatusTooManyRequests, "GET /sandboxes", nil, key(acme)...)
		other.works()
		front.expect(http.StatusNoContent, "DELETE /sandboxes/"+own.SandboxID, nil, key(acme)...)
	})
}

func TestAListingCoversEveryReplica(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		zero, one := startReplica(b, 0), startReplica(b, 1)
		first, second := zero.create(acme), one.createWith(acme, object{"templateID": "base", "metadata": object{"job": "a"}})
		third, fourth := one.create(acme), one.create(acme)
		one.create(globex)
		for _, s := range []*server{zero, one} {
			equal(t, "the replicas that are missing", s.lists(acme, "", fourth, third, second, first).Get("Sbxc-Missing-Replicas"), "")
			s.lists(acme, "metadata=job%3Da", second)
			next := ""
			for _, box := range []*sandbox{first, second, third, fourth} {
				next = s.lists(acme, "order=asc&limit=1&nextToken="+next, box).Get("X-Next-Token")
			}
			equal(t, "the token after the last page", next, "")
		}

		// This replica accepts connections, and never answers.
		silent, err := net.Listen("tcp", "127.0.0.1:8082")
		lab.Check(t, err)
		defer silent.Close()
		equal(t, "the replicas that are missing", zero.lists(acme, "", fourth, third, second, first).Get("Sbxc-Missing-Replicas"), "2")
	})
}

func TestAKilledReplicaCostsOnlyItsOwnSandboxes(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		zero, one := startReplica(b, 0), startReplica(b, 1)
		kept, lost := zero.create(acme), one.create(acme).through(zero)
		bystander, cut := kept.spawn("read line; echo survived"), lost.spawn("exec sleep 600")
		lab.Check(t, one.cmd.Process.Kill())
		<-one.exited
		if _, err := io.ReadAll(cut); err == nil {
			t.Error("the stream of a lost sandbox looks complete")
		}
		for _, text := range []string{
			zero.expect(http.StatusBadGateway, "GET /health", nil, lost.with()...),
			zero.expect(http.StatusBadGateway, "POST /process.Process/List", nil, lost.with()...),
			zero.expect(http.StatusBadGateway, "GET /sandboxes/"+lost.SandboxID, nil, key(acme)...),
		} {
			contains(t, text, "replica 1, which holds the sandbox, does not answer")
		}
		zero.lists(acme, "", kept)
		equal(t, "the log's lines about replicas", strings.Count(b.Read(zero.log), "does not answer"), 1)
		zero.expect(http.StatusOK, "POST /process.Process/CloseStdin", object{"process": object{"pid": 1}}, kept.with()...)
		equal(t, "the bystander's outcome", finish(t, bystander), outcome{output: "survived\n"})

		one = startReplica(b, 1)
		equal(t, "the lost workspace exists", b.Exists("~/workspaces-1/"+lost.SandboxID), false)
		contains(t, zero.expect(http.StatusBadGateway, "GET /health", nil, lost.with()...), "was not found", "restarted")
		zero.expect(http.StatusNotFound, "GET /sandboxes/"+lost.SandboxID, nil, key(acme)...)
		one.create(acme).through(zero).works()
	})
}

func TestADrainingReplicaFinishesWhatItForwards(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		front, owner := startReplica(b, 0, "--drain", "5m"), startReplica(b, 1)
		box := owner.create(acme)
		stream := box.through(front).spawn("read line; echo finished")
		lab.Check(t, front.cmd.Process.Signal(syscall.SIGTERM))
		eventually(t, "the replica drains", func() bool { return strings.Contains(b.Read(front.log), "draining") })
		response, err := front.try("GET /health", nil, box.with()...)
		lab.Check(t, err)
		response.Body.Close()
		equal(t, "the status", response.StatusCode, http.StatusNoContent)
		equal(t, "the client is told to connect again", response.Close, true)
		owner.expect(http.StatusOK, "POST /process.Process/CloseStdin", object{"process": object{"pid": 1}}, box.with()...)
		equal(t, "the outcome", finish(t, stream), outcome{output: "finished\n"})
		eventually(t, "the replica has exited", front.hasExited)
		box.works()
	})
}

func TestAReplicaThatShutsDownSaysSo(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		front, owner := startReplica(b, 0), startReplica(b, 1, "--drain", "0s")
		killed, lost := owner.create(acme).through(front), owner.create(acme).through(front)
		first, second := killed.spawn("exec sleep 600"), lost.spawn("exec sleep 600")
		front.expect(http.StatusNoContent, "DELETE /sandboxes/"+killed.SandboxID, nil, key(acme)...)
		equal(t, "the outcome in a sandbox that its tenant has killed", finish(t, first), outcome{exit: 137})
		lab.Check(t, owner.cmd.Process.Signal(syscall.SIGTERM))
		contains(t, finish(t, second).failure.Message, "was not found", "replica 1 has shut down")
	})
}

func TestABrokenUploadIsNotBlamedOnTheReplica(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		front := startReplica(b, 0)
		box := startReplica(b, 1).create(acme).through(front)
		conn, err := net.Dial("tcp", strings.TrimPrefix(front.url, "http://"))
		lab.Check(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST /files?path=a HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\nE2b-Sandbox-Id: %s\r\nX-Access-Token: %s\r\n\r\nnot a chunk\r\n",
			box.SandboxID, box.EnvdAccessToken)
		status, err := bufio.NewReader(conn).ReadString('\n')
		lab.Check(t, err)
		equal(t, "the status", status, "HTTP/1.1 400 Bad Request\r\n")
		equal(t, "the log blames the replica", strings.Contains(b.Read(front.log), "does not answer"), false)
		box.works()
	})
}

func TestARequestIsForwardedOnlyOnce(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		// Both take themselves for replica 0, and the second sends requests for replica 1 to itself.
		front := startReplica(b, 0)
		startReplica(b, 1, "--replica", "0")
		contains(t, front.expect(http.StatusBadGateway, "GET /sandboxes/sbx"+strings.Repeat("a", 26)+"1", nil, key(acme)...), "disagree")
	})
}

func TestBadReplicaFlagsAreRefused(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	addTemplate(b, "base", base)
	b.Sbxc(serveArgs(b, "--replica", "0")...).Exits(2).Says("go together")
	b.Sbxc(serveArgs(b, "--replica", "sbxc-0")...).Exits(2).Says("whole number")
	for _, bad := range []struct{ flag, value, reason string }{
		{"--replica", "3", "only the replicas 0 to 2"},
		{"--replica", "-1", "only the replicas 0 to 2"},
		{"--replica-urls", "http://replica.example.com:8080", "--behind-proxy"},
		{"--replica-key", b.Write("~/short", "short\n"), "openssl rand"},
		{"--replica-key", b.Path("~/missing"), "no such file"},
	} {
		b.Sbxc(serveArgs(b, "--replica", "0", "--replica-urls", replicaURLs, "--replica-key", replicaKey(b), bad.flag, bad.value)...).Exits(2).Says(bad.reason)
	}
}

func TestAFrozenReplicaIsGivenUp(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		zero, one := startReplica(b, 0), startReplica(b, 1)
		box := one.create(acme).through(zero)
		box.works()
		lab.Check(t, one.cmd.Process.Signal(syscall.SIGSTOP))
		// Each thread stops by itself.
		eventually(t, "the replica has stopped", func() bool {
			return b.Host(fmt.Sprintf("grep -h ^State /proc/%d/task/*/status | grep -vc stopped || true", one.cmd.Process.Pid)) == "0\n"
		})
		status, text := zero.fetch("GET /health", nil, box.with()...)
		lab.Check(t, one.cmd.Process.Signal(syscall.SIGCONT))
		equal(t, "the status", status, http.StatusBadGateway)
		contains(t, text, "replica 1, which holds the sandbox, does not answer")
		box.works()
	})
}

func TestReplicasWithDifferentKeysSaySo(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		other := b.Write(filepath.Join(b.Base, "secrets", "other-key"), strings.Repeat("another key ", 4))
		zero, one := startReplica(b, 0), startReplica(b, 1, "--replica-key", other)
		contains(t, zero.expect(http.StatusUnauthorized, "GET /health", nil, one.create(acme).with()...), "--replica-key")
	})
}
