package redis_test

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
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func redisCLI(r proxylab.Service, args ...string) *exec.Cmd {
	return exec.Command(lab.Program(r.T, "redis-cli"), append([]string{"--no-auth-warning", "-p", fmt.Sprint(r.Listen())}, args...)...)
}

// commands sends inline commands in one write, and returns the replies, a line for each CRLF.
func commands(r proxylab.Service, lines ...string) string {
	got := r.Exchange(r.Host, r.Port, strings.Join(lines, "\r\n")+"\r\nQUIT\r\n")
	return strings.ReplaceAll(strings.TrimSuffix(got, "\r\n+OK\r\n"), "\r\n", "\n")
}

func notData(name string) string {
	return fmt.Sprintf("-NOPERM sbxc: denied: %q is not one of the data commands that protocol redis allows", name)
}

func TestRedis(t *testing.T) {
	t.Parallel()
	proxylab.SetUpNetwork(t)
	server := dblab.StartRedis(t, proxylab.Public)
	local := proxylab.ServiceCase{Protocol: policy.Redis, Port: server.Port, Secret: dblab.Password}
	r := local.Start(t)

	t.Run("refusals_keep_their_position", func(t *testing.T) {
		proxylab.Equal(t, commands(r, `SET k "a\r\nFLUSHALL"`, "flushall", "", "BLPOP none 0.05", "eval 'return 1' 0", "STRLEN k", "client kill id 1", "CLIENT SETNAME me", "CLIENT", "CLIENT|ID"),
			strings.Join([]string{"+OK", notData("FLUSHALL"), "*-1", notData("EVAL"), ":11", notData("CLIENT KILL"), "+OK", notData("CLIENT"), notData("CLIENT|ID")}, "\n"))
		r.Expect(`deny connect localhost:` + fmt.Sprint(server.Port) + ` ("FLUSHALL" is not one`)
		proxylab.Equal(t, server.Admin("EXISTS", "k"), "1")
	})
	t.Run("a_refusal_fails_its_transaction", func(t *testing.T) {
		proxylab.Contains(t, commands(r, "MULTI", "SET tx 1", "CONFIG SET dir /", "EXEC", "EXISTS tx"), "+OK\n+QUEUED\n"+notData("CONFIG")+"\n-EXECABORT", ":0")
		proxylab.Equal(t, commands(r, "MULTI", "SET tx 1", "INCR tx", "EXEC"), "+OK\n+QUEUED\n+QUEUED\n*2\n+OK\n:2")
	})
	t.Run("RESP3", func(t *testing.T) {
		got := commands(r, "HELLO 3 AUTH nobody placeholder SETNAME three", "HSET h a 1", "HGETALL h", "SUBSCRIBE news", "ZADD z 1.5 m", "ZSCORE z m", "GET none", "CLIENT GETNAME")
		proxylab.Contains(t, got, "%7\n", ":1\n%1\n$1\na\n$1\n1\n"+notData("SUBSCRIBE")+"\n:1\n,1.5\n_\n$5\nthree")
		proxylab.Equal(t, proxylab.Output(redisCLI(r, "-3", "-a", "placeholder", "HGET", "h", "a")), "1")
	})
	t.Run("the_workload_cannot_change_user", func(t *testing.T) {
		proxylab.Equal(t, commands(r, "AUTH app wrong", "RESET", "HELLO 2 AUTH a b AUTH app wrong", "PING"), "+OK\n"+notData("RESET")+"\n-ERR Syntax error in HELLO\n+PONG")
	})
	t.Run("a_long_pipeline", func(t *testing.T) {
		client := redisCLI(r, "--pipe")
		client.Stdin = strings.NewReader(strings.Repeat("INCR n\r\n*1\r\n$4\r\nSAVE\r\n", 5000))
		text, _ := client.Output()
		proxylab.Contains(t, string(text), "errors: 5000, replies: 10000")
		proxylab.Equal(t, server.Admin("GET", "n"), "5000")
	})
	t.Run("half_a_command", func(t *testing.T) {
		proxylab.Equal(t, r.Send("*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$9\r\nabc"), "")
		proxylab.Contains(t, r.Send("*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$1\r\nab\r\nFLUSHALL\r\n"), "allows only redis")
		proxylab.Equal(t, server.Admin("EXISTS", "half", "k"), "1")
	})
	t.Run("a_dry_run_only_reads", func(t *testing.T) {
		c := local
		c.Adjust = proxylab.DryRun
		proxylab.Equal(t, commands(c.Start(t), "DEL k", "EXISTS k"), "-NOPERM sbxc: denied: a dry run refuses DEL, which writes\n:1")
	})
	t.Run("logins", func(t *testing.T) {
		server.Admin("-n", "3", "SET", "where", "three")
		remote := proxylab.ServiceCase{Protocol: policy.Redis, Host: proxylab.ServiceHost, Port: server.TLSPort}
		url := fmt.Sprintf("://app:%s@%s:%d/3", dblab.Escaped, proxylab.ServiceHost, server.TLSPort)
		for secret, want := range map[string]string{
			"rediss" + url: "$5\nthree", dblab.Password: "$-1", "redis" + url: "is sent only over TLS or to loopback",
			"wrong": "the server answered the secret's AUTH with WRONGPASS",
		} {
			remote.Secret = secret
			proxylab.Contains(t, commands(remote.Start(t), "GET where"), want)
		}
		remote.Secret, remote.Adjust = dblab.Password, func(c *proxy.Config) { c.Roots = nil }
		proxylab.Contains(t, commands(remote.Start(t), "PING"), "give the run its root certificate")
	})
	t.Run("without_a_secret", func(t *testing.T) {
		own := proxylab.ServiceCase{Protocol: policy.Redis, Host: proxylab.ServiceHost, Port: server.TLSPort}.Start(t)
		conn := tls.Client(own.Open(), own.TLSConfig(proxylab.ServiceHost))
		fmt.Fprintf(conn, "PING\r\nAUTH %q\r\nPING\r\nMONITOR\r\nQUIT\r\n", dblab.Password)
		got, err := io.ReadAll(conn)
		lab.Check(t, err)
		proxylab.Contains(t, string(got), "-NOAUTH", "+OK\r\n+PONG\r\n"+notData("MONITOR"))
	})
	t.Run("budgets", func(t *testing.T) {
		c := local
		c.Blocks = "quota {\nupload = \"10KB\"\n}"
		r := c.Start(t)
		proxylab.Equal(t, commands(r, "SET small "+strings.Repeat("x", 5000)), "+OK")
		commands(r, "SET large "+strings.Repeat("x", 6000))
		r.Expect("reached upload")
		proxylab.Equal(t, server.Admin("EXISTS", "small", "large"), "1")
	})
	if r.Count("failed") > 0 {
		t.Errorf("a server failure was reported: %q", r.Events())
	}
}

func TestRedisValuesStream(t *testing.T) {
	const size = 256 << 20
	r := proxylab.ServiceCase{Protocol: policy.Redis, Port: proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		_, _ = io.CopyN(io.Discard, conn, int64(len("*2\r\n$4\r\nECHO\r\n")))
		_, _ = io.Copy(conn, conn)
	})}.Start(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	conn := r.Open()
	go func() {
		_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(fmt.Sprintf("*2\r\n$4\r\nECHO\r\n$%d\r\n", size)), io.LimitReader(proxylab.Zeros{}, size), strings.NewReader("\r\n")))
	}()
	_, err := io.CopyN(io.Discard, conn, int64(len(fmt.Sprintf("$%d\r\n\r\n", size))+size))
	lab.Check(t, err)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
		t.Errorf("a value of %d bytes each way took %d of memory", size, after.TotalAlloc-before.TotalAlloc)
	}
}

func TestRedisTruncatedReplyIsNotFollowedByAnError(t *testing.T) {
	r := proxylab.ServiceCase{Protocol: policy.Redis, Port: proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		in := bufio.NewReader(conn)
		_, _ = in.ReadString('k')
		fmt.Fprint(conn, "$90\r\nsome")
	})}.Start(t)
	if got := r.Exchange(r.Host, r.Port, "GET k\r\n"); !strings.HasPrefix("$90\r\nsome", got) {
		t.Errorf("got %q", got)
	}
	r.Expect("the server closed the connection")
}
