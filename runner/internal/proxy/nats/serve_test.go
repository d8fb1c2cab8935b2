package nats_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

const quietConnect = "CONNECT {\"verbose\":false,\"headers\":true}\r\n"

// publishOn sends operations and a PING, and returns the lines between INFO and the PONG.
func publishOn(conn io.Writer, in *bufio.Reader, operations string) string {
	fmt.Fprint(conn, operations+"PING\r\n")
	var lines []string
	for {
		line, err := in.ReadString('\n')
		if line = strings.TrimSpace(line); err != nil || line == "PONG" {
			return strings.Join(lines, "\n")
		} else if !strings.HasPrefix(line, "INFO ") && line != "PING" {
			lines = append(lines, line)
		}
	}
}

func publish(r proxylab.Service, operations string) string {
	conn := r.Open()
	defer conn.Close()
	return publishOn(conn, bufio.NewReader(conn), operations)
}

func withHeader(subject, header string) string {
	block := "NATS/1.0\r\n" + header + "\r\n\r\n"
	return fmt.Sprintf("HPUB %s %d %d\r\n%shi\r\n", subject, len(block), len(block)+2, block)
}

func TestNATS(t *testing.T) {
	t.Parallel()
	proxylab.SetUpNetwork(t)
	server := dblab.StartNATS(t, dblab.NATSSetup{})
	some := proxylab.ServiceCase{
		Protocol: policy.NATS, Port: server.Port, Secret: fmt.Sprintf("nats://app:%s@127.0.0.1:%d", dblab.Escaped, server.Port),
		Attributes: `subjects = ["jobs.*", "logs.>"]`,
	}
	every := some
	every.Attributes = ""
	r, open := some.Start(t), every.Start(t)

	for operation, received := range map[string]string{
		"PUB jobs.a 2\r\nhi\r\n":                    "jobs.a hi\n",
		"pub\tlogs.a.b  jobs.done 0\r\n\r\n":        "logs.a.b \n",
		"PUB jobs.a 13\r\n\r\nPUB x 0\r\n\r\n\r\n":  "jobs.a \r\nPUB x 0\r\n\r\n\n",
		withHeader("jobs.a", "Nats-Msg-Id: 1"):      "jobs.a NATS/1.0\r\nNats-Msg-Id: 1\r\n\r\nhi\n",
		withHeader("jobs.a", "Via: nats-server:42"): "jobs.a NATS/1.0\r\nVia: nats-server:42\r\n\r\nhi\n",
	} {
		proxylab.Equal(t, publish(r, quietConnect+operation), "")
		proxylab.Equal(t, server.Received(), received)
	}
	for operation, reason := range map[string]string{
		"PUB jobs 2\r\nhi\r\n":                                 `Publish to "jobs": sbxc: denied: no egress rule grants the subject "jobs"`,
		"PUB jobs.a.b 2\r\nhi\r\n":                             `no egress rule grants the subject "jobs.a.b"`,
		"PUB logs 2\r\nhi\r\n":                                 `no egress rule grants the subject "logs"`,
		"PUB Jobs.a 2\r\nhi\r\n":                               `no egress rule grants the subject "Jobs.a"`,
		withHeader("pay", "A: b"):                              `no egress rule grants the subject "pay"`,
		"PUB jobs.* 2\r\nhi\r\n":                               "is not one literal subject",
		"PUB logs.> 2\r\nhi\r\n":                               "is not one literal subject",
		"PUB jobs.a\rpay 2\r\nhi\r\n":                          "is not one literal subject",
		"PUB jobs.a pay 2\r\nhi\r\n":                           "a reply subject must be granted too",
		"SUB jobs.a 1\r\nUNSUB 1\r\n":                          `Subscription to "jobs.a": sbxc: denied: protocol nats only publishes`,
		withHeader("jobs.a", "Nats-Rollup: all"):               `the header "Nats-Rollup" is an instruction to the server`,
		withHeader("jobs.a", "A: Nats-Trace-Dest: pay"):        `the header "Nats-Trace-Dest"`,
		withHeader("jobs.a", "A: "+strings.Repeat("x", 70000)): "the headers are longer than 64 KiB",
	} {
		// The connection goes on after a refusal.
		proxylab.Contains(t, publish(r, quietConnect+operation+"PUB jobs.next 0\r\n\r\n"), "-ERR 'Permissions Violation for ", reason)
		proxylab.Equal(t, server.Received(), "jobs.next \n")
	}
	for _, denial := range []string{
		`publish pay localhost:%d (no egress rule grants the subject "pay")`,
		`publish pay localhost:%d (a reply subject must be granted too`,
		`publish jobs.a localhost:%d (the header "Nats-Rollup"`,
		`connect localhost:%d ("jobs.a\rpay" is not one literal subject)`,
		`connect localhost:%d (protocol nats only publishes`,
	} {
		r.Expect("deny " + fmt.Sprintf(denial, server.Port))
	}

	for _, subject := range []string{"$JS.API.STREAM.DELETE.orders", "$SYS.REQ.SERVER.PING", "_GR_.a.b.pay"} {
		proxylab.Contains(t, publish(open, quietConnect+"PUB "+subject+" 0\r\n\r\n"), "belongs to the server's own API")
		proxylab.Contains(t, publish(open, quietConnect+"PUB pay "+subject+" 0\r\n\r\n"), "belongs to the server's own API")
	}
	proxylab.Equal(t, publish(open, quietConnect+"PUB pay 0\r\n\r\nPUB $KV.b.k 0\r\n\r\n"), "")
	proxylab.Equal(t, server.Received(), "pay \n$KV.b.k \n")

	// Without CONNECT the server is verbose, and a refusal keeps its position among the replies.
	got := publish(r, "PUB jobs.a 0\r\n\r\nPUB pay 0\r\n\r\nUNSUB 1\r\n")
	proxylab.Contains(t, got, "+OK\n+OK\n-ERR 'Permissions", "\"pay\"'\n+OK")
	proxylab.Contains(t, publish(r, quietConnect+quietConnect), "allows only nats")
	server.Received()

	some.Adjust = proxylab.DryRun
	proxylab.Contains(t, publish(some.Start(t), quietConnect+"PUB jobs.a 0\r\n\r\n"), `a dry run refuses to publish to "jobs.a"`)
	r.Send(quietConnect + "PUB jobs.a 9\r\nhalf")
	proxylab.Equal(t, server.Received(), "")

	every.Secret = "wrong"
	proxylab.Equal(t, publish(every.Start(t), quietConnect), "-ERR 'Authorization Violation'")
	every.Secret = ""
	proxylab.Equal(t, publish(every.Start(t), fmt.Sprintf("CONNECT {\"user\":\"app\",\"pass\":%q}\r\n", dblab.Password)), "+OK")
}

func TestNATSOverTLS(t *testing.T) {
	t.Parallel()
	proxylab.SetUpNetwork(t)
	const message = "PUB a 2\r\nhi\r\n"
	server := dblab.StartNATS(t, dblab.NATSSetup{Token: true, TLS: true, Address: proxylab.Public})
	c := proxylab.ServiceCase{Protocol: policy.NATS, Host: proxylab.ServiceHost, Port: server.Port}
	for _, c.Secret = range []string{dblab.Password, fmt.Sprintf("tls://%s@%s:%d", dblab.Escaped, proxylab.ServiceHost, server.Port)} {
		r := c.Start(t)
		proxylab.Equal(t, publish(r, quietConnect+message), "")
		proxylab.Equal(t, server.Received(), "a hi\n")
		r.Expect("used URL")
	}

	own := proxylab.ServiceCase{Protocol: policy.NATS, Host: proxylab.ServiceHost, Port: server.Port}.Start(t)
	conn := own.Open()
	greeting, err := bufio.NewReader(conn).ReadString('\n')
	lab.Check(t, err)
	proxylab.Contains(t, greeting, `"tls_required":true`)
	secured := tls.Client(conn, own.TLSConfig(proxylab.ServiceHost))
	proxylab.Equal(t, publishOn(secured, bufio.NewReader(secured), fmt.Sprintf("CONNECT {\"auth_token\":%q}\r\n", dblab.Password)+message), "+OK\n+OK")
	proxylab.Equal(t, server.Received(), "a hi\n")

	c.Secret, c.Adjust = dblab.Password, func(c *proxy.Config) { c.Roots = nil }
	proxylab.Contains(t, publish(c.Start(t), quietConnect), "give the run its root certificate")
	c.Port = dblab.StartNATS(t, dblab.NATSSetup{Token: true, Address: proxylab.Public}).Port
	proxylab.Contains(t, publish(c.Start(t), quietConnect), `sbxc: denied: secret "URL" is sent only over TLS or to loopback`)
}

func TestNATSServerShowsNeitherClusterNorSecret(t *testing.T) {
	got := proxylab.ServiceCase{Protocol: policy.NATS, Secret: dblab.Password, Port: proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		const info = "INFO {\"server_id\":\"one\",\"connect_urls\":[\"10.9.8.7:4222\"]}\r\n"
		fmt.Fprint(conn, info)
		line, _ := bufio.NewReader(conn).ReadString('\n')
		fmt.Fprintf(conn, "%s-ERR 'bad %s'\r\nMSG a 1 2\r\nhi\r\n", info, strings.TrimSpace(line))
	})}.Start(t).Send(quietConnect)
	if proxylab.Contains(t, got, `"server_id":"one"`, `"auth_token":"****`, "not valid nats"); strings.Contains(got, "10.9") || strings.Contains(got, "MSG") {
		t.Errorf("got %q", got)
	}
}

// The name is granted by both rules, and its private address only by the first.
func TestNATSSubjectsFollowTheResolvedAddress(t *testing.T) {
	t.Parallel()
	proxylab.SetUpNetwork(t)
	server := dblab.StartNATS(t, dblab.NATSSetup{Token: true})
	r := proxylab.ServiceCase{
		Protocol: policy.NATS, Host: proxylab.ServiceHost, Port: server.Port, Secret: dblab.Password,
		Attributes: "private = true\nsubjects = [\"inner\"]",
		Blocks:     proxylab.Rule("public", proxylab.ServiceHost, `protocol = "nats"`, `subjects = ["outer"]`),
	}.Start(t)
	r.SetAddresses(proxylab.ServiceHost, "127.0.0.1")
	proxylab.Contains(t, publish(r, quietConnect+"PUB outer 0\r\n\r\nPUB inner 0\r\n\r\n"), `no egress rule grants the subject "outer"`)
	proxylab.Equal(t, server.Received(), "inner \n")
}

func TestNATSApprovalCoversTheConnection(t *testing.T) {
	t.Parallel()
	proxylab.SetUpNetwork(t)
	server := dblab.StartNATS(t, dblab.NATSSetup{Token: true})
	for approved, want := range map[bool]string{false: "", true: "free \nguarded \n"} {
		var asked atomic.Int32
		r := proxylab.ServiceCase{
			Protocol: policy.NATS, Port: server.Port, Secret: dblab.Password, Attributes: `subjects = ["free"]`,
			Blocks: proxylab.Rule("asks", "localhost", `protocol = "nats"`, `subjects = ["guarded"]`, "approve = true"),
			Adjust: func(c *proxy.Config) {
				c.Approve = func(context.Context, policy.Access) bool { asked.Add(1); return approved }
			},
		}.Start(t)
		publish(r, quietConnect+"PUB free 0\r\n\r\nPUB guarded 0\r\n\r\nPUB other 0\r\n\r\n")
		if proxylab.Equal(t, server.Received(), want); asked.Load() != 1 {
			t.Errorf("the approver was asked %d times", asked.Load())
		}
	}
}
