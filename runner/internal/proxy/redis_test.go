package proxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

func (r serviceRig) redisCLI(args ...string) *exec.Cmd {
	return exec.Command(lab.Program(r.t, "redis-cli"), append([]string{"--no-auth-warning", "-p", fmt.Sprint(r.door())}, args...)...)
}

// commands sends inline commands in one write, and returns the replies, a line for each CRLF.
func (r serviceRig) commands(lines ...string) string {
	got := r.exchange(r.host, r.port, strings.Join(lines, "\r\n")+"\r\nQUIT\r\n")
	return strings.ReplaceAll(strings.TrimSuffix(got, "\r\n+OK\r\n"), "\r\n", "\n")
}

func notData(name string) string {
	return fmt.Sprintf("-NOPERM sbxc: denied: %q is not one of the data commands that protocol redis allows", name)
}

func TestRedis(t *testing.T) {
	t.Parallel()
	ownNetwork(t)
	server := dblab.StartRedis(t, public)
	local := serviceCase{protocol: policy.Redis, port: server.Port, secret: dblab.Password}
	r := local.start(t)

	t.Run("refusals_keep_their_turn", func(t *testing.T) {
		same(t, r.commands(`SET k "a\r\nFLUSHALL"`, "flushall", "", "BLPOP none 0.05", "eval 'return 1' 0", "STRLEN k", "client kill id 1", "CLIENT SETNAME me", "CLIENT", "CLIENT|ID"),
			strings.Join([]string{"+OK", notData("FLUSHALL"), "*-1", notData("EVAL"), ":11", notData("CLIENT KILL"), "+OK", notData("CLIENT"), notData("CLIENT|ID")}, "\n"))
		r.expect(`deny connect localhost:` + fmt.Sprint(server.Port) + ` ("FLUSHALL" is not one`)
		same(t, server.Admin("EXISTS", "k"), "1")
	})
	t.Run("a_refusal_fails_its_transaction", func(t *testing.T) {
		holds(t, r.commands("MULTI", "SET tx 1", "CONFIG SET dir /", "EXEC", "EXISTS tx"), "+OK\n+QUEUED\n"+notData("CONFIG")+"\n-EXECABORT", ":0")
		same(t, r.commands("MULTI", "SET tx 1", "INCR tx", "EXEC"), "+OK\n+QUEUED\n+QUEUED\n*2\n+OK\n:2")
	})
	t.Run("RESP3", func(t *testing.T) {
		got := r.commands("HELLO 3 AUTH nobody placeholder SETNAME three", "HSET h a 1", "HGETALL h", "SUBSCRIBE news", "ZADD z 1.5 m", "ZSCORE z m", "GET none", "CLIENT GETNAME")
		holds(t, got, "%7\n", ":1\n%1\n$1\na\n$1\n1\n"+notData("SUBSCRIBE")+"\n:1\n,1.5\n_\n$5\nthree")
		same(t, output(r.redisCLI("-3", "-a", "placeholder", "HGET", "h", "a")), "1")
	})
	t.Run("the_workload_cannot_change_user", func(t *testing.T) {
		same(t, r.commands("AUTH app wrong", "RESET", "HELLO 2 AUTH a b AUTH app wrong", "PING"), "+OK\n"+notData("RESET")+"\n-ERR Syntax error in HELLO\n+PONG")
	})
	t.Run("a_long_pipeline", func(t *testing.T) {
		client := r.redisCLI("--pipe")
		client.Stdin = strings.NewReader(strings.Repeat("INCR n\r\n*1\r\n$4\r\nSAVE\r\n", 5000))
		text, _ := client.Output()
		holds(t, string(text), "errors: 5000, replies: 10000")
		same(t, server.Admin("GET", "n"), "5000")
	})
	t.Run("half_a_command", func(t *testing.T) {
		same(t, r.say("*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$9\r\nabc"), "")
		holds(t, r.say("*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$1\r\nab\r\nFLUSHALL\r\n"), "speaks only redis")
		same(t, server.Admin("EXISTS", "half", "k"), "1")
	})
	t.Run("a_dry_run_only_reads", func(t *testing.T) {
		c := local
		c.adjust = dryRun
		same(t, c.start(t).commands("DEL k", "EXISTS k"), "-NOPERM sbxc: denied: a dry run refuses DEL, which writes\n:1")
	})
	t.Run("logins", func(t *testing.T) {
		server.Admin("-n", "3", "SET", "where", "three")
		remote := serviceCase{protocol: policy.Redis, host: serviceHost, port: server.TLSPort}
		url := fmt.Sprintf("://app:%s@%s:%d/3", dblab.Escaped, serviceHost, server.TLSPort)
		for secret, want := range map[string]string{
			"rediss" + url: "$5\nthree", dblab.Password: "$-1", "redis" + url: "goes only over TLS or to loopback",
			"wrong": "the server answered the secret's AUTH with WRONGPASS",
		} {
			remote.secret = secret
			holds(t, remote.start(t).commands("GET where"), want)
		}
		remote.secret, remote.adjust = dblab.Password, func(c *Config) { c.Roots = nil }
		holds(t, remote.start(t).commands("PING"), "--ca adds a root")
	})
	t.Run("without_a_secret", func(t *testing.T) {
		own := serviceCase{protocol: policy.Redis, host: serviceHost, port: server.TLSPort}.start(t)
		conn := tls.Client(own.call(), own.tls(serviceHost))
		fmt.Fprintf(conn, "PING\r\nAUTH %q\r\nPING\r\nMONITOR\r\nQUIT\r\n", dblab.Password)
		got, err := io.ReadAll(conn)
		check(t, err)
		holds(t, string(got), "-NOAUTH", "+OK\r\n+PONG\r\n"+notData("MONITOR"))
	})
	t.Run("budgets", func(t *testing.T) {
		c := local
		c.blocks = "quota {\nupload = \"10KB\"\n}"
		r := c.start(t)
		same(t, r.commands("SET small "+strings.Repeat("x", 5000)), "+OK")
		r.commands("SET large " + strings.Repeat("x", 6000))
		r.expect("reached upload")
		same(t, server.Admin("EXISTS", "small", "large"), "1")
	})
	if r.count("failed") > 0 {
		t.Errorf("the server was blamed: %q", r.events)
	}
}

func TestRedisValuesStream(t *testing.T) {
	const size = 256 << 20
	r := serviceCase{protocol: policy.Redis, port: serveRaw(t, func(conn *net.TCPConn) {
		_, _ = io.CopyN(io.Discard, conn, int64(len("*2\r\n$4\r\nECHO\r\n")))
		_, _ = io.Copy(conn, conn)
	})}.start(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	conn := r.call()
	go func() {
		_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(fmt.Sprintf("*2\r\n$4\r\nECHO\r\n$%d\r\n", size)), io.LimitReader(zeros{}, size), strings.NewReader("\r\n")))
	}()
	_, err := io.CopyN(io.Discard, conn, int64(len(fmt.Sprintf("$%d\r\n\r\n", size))+size))
	check(t, err)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
		t.Errorf("a value of %d bytes each way took %d of memory", size, after.TotalAlloc-before.TotalAlloc)
	}
}

func TestRedisReplyThatBreaksOffGetsNoErrorInsideIt(t *testing.T) {
	r := serviceCase{protocol: policy.Redis, port: serveRaw(t, func(conn *net.TCPConn) {
		in := bufio.NewReader(conn)
		_, _ = in.ReadString('k')
		fmt.Fprint(conn, "$90\r\nsome")
	})}.start(t)
	if got := r.exchange(r.host, r.port, "GET k\r\n"); !strings.HasPrefix("$90\r\nsome", got) {
		t.Errorf("got %q", got)
	}
	r.expect("the server hung up")
}
