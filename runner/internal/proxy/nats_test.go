package proxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/policy"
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

func (r serviceRig) publish(operations string) string {
	conn := r.call()
	defer conn.Close()
	return publishOn(conn, bufio.NewReader(conn), operations)
}

func withHeader(subject, header string) string {
	block := "NATS/1.0\r\n" + header + "\r\n\r\n"
	return fmt.Sprintf("HPUB %s %d %d\r\n%shi\r\n", subject, len(block), len(block)+2, block)
}

func TestNATS(t *testing.T) {
	t.Parallel()
	ownNetwork(t)
	server := dblab.StartNATS(t, dblab.NATSSetup{})
	some := serviceCase{
		protocol: policy.NATS, port: server.Port, secret: fmt.Sprintf("nats://app:%s@127.0.0.1:%d", dblab.Escaped, server.Port),
		attributes: `subjects = ["jobs.*", "logs.>"]`,
	}
	every := some
	every.attributes = ""
	r, open := some.start(t), every.start(t)

	for operation, heard := range map[string]string{
		"PUB jobs.a 2\r\nhi\r\n":                    "jobs.a hi\n",
		"pub\tlogs.a.b  jobs.done 0\r\n\r\n":        "logs.a.b \n",
		"PUB jobs.a 13\r\n\r\nPUB x 0\r\n\r\n\r\n":  "jobs.a \r\nPUB x 0\r\n\r\n\n",
		withHeader("jobs.a", "Nats-Msg-Id: 1"):      "jobs.a NATS/1.0\r\nNats-Msg-Id: 1\r\n\r\nhi\n",
		withHeader("jobs.a", "Via: nats-server:42"): "jobs.a NATS/1.0\r\nVia: nats-server:42\r\n\r\nhi\n",
	} {
		same(t, r.publish(quietConnect+operation), "")
		same(t, server.Heard(), heard)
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
		withHeader("jobs.a", "Nats-Rollup: all"):               `the header "Nats-Rollup" gives the server an order`,
		withHeader("jobs.a", "A: Nats-Trace-Dest: pay"):        `the header "Nats-Trace-Dest"`,
		withHeader("jobs.a", "A: "+strings.Repeat("x", 70000)): "the headers are longer than 64 KiB",
	} {
		// The connection goes on after a refusal.
		holds(t, r.publish(quietConnect+operation+"PUB jobs.next 0\r\n\r\n"), "-ERR 'Permissions Violation for ", reason)
		same(t, server.Heard(), "jobs.next \n")
	}
	r.expect(`deny connect localhost:` + fmt.Sprint(server.Port) + ` (no egress rule grants the subject "pay")`)

	for _, subject := range []string{"$JS.API.STREAM.DELETE.orders", "$SYS.REQ.SERVER.PING", "_GR_.a.b.pay"} {
		holds(t, open.publish(quietConnect+"PUB "+subject+" 0\r\n\r\n"), "belongs to the server's own API")
		holds(t, open.publish(quietConnect+"PUB pay "+subject+" 0\r\n\r\n"), "belongs to the server's own API")
	}
	same(t, open.publish(quietConnect+"PUB pay 0\r\n\r\nPUB $KV.b.k 0\r\n\r\n"), "")
	same(t, server.Heard(), "pay \n$KV.b.k \n")

	// Without CONNECT the server is verbose, and a refusal takes its turn among the answers.
	got := r.publish("PUB jobs.a 0\r\n\r\nPUB pay 0\r\n\r\nUNSUB 1\r\n")
	holds(t, got, "+OK\n+OK\n-ERR 'Permissions", "\"pay\"'\n+OK")
	holds(t, r.publish(quietConnect+quietConnect), "speaks only nats")
	server.Heard()

	some.adjust = dryRun
	holds(t, some.start(t).publish(quietConnect+"PUB jobs.a 0\r\n\r\n"), `a dry run refuses to publish to "jobs.a"`)
	r.say(quietConnect + "PUB jobs.a 9\r\nhalf")
	same(t, server.Heard(), "")

	every.secret = "wrong"
	same(t, every.start(t).publish(quietConnect), "-ERR 'Authorization Violation'")
	every.secret = ""
	same(t, every.start(t).publish(fmt.Sprintf("CONNECT {\"user\":\"app\",\"pass\":%q}\r\n", dblab.Password)), "+OK")
}

func TestNATSOverTLS(t *testing.T) {
	t.Parallel()
	ownNetwork(t)
	const message = "PUB a 2\r\nhi\r\n"
	server := dblab.StartNATS(t, dblab.NATSSetup{Token: true, TLS: true, Address: public})
	c := serviceCase{protocol: policy.NATS, host: serviceHost, port: server.Port}
	for _, c.secret = range []string{dblab.Password, fmt.Sprintf("tls://%s@%s:%d", dblab.Escaped, serviceHost, server.Port)} {
		r := c.start(t)
		same(t, r.publish(quietConnect+message), "")
		same(t, server.Heard(), "a hi\n")
		r.expect("used URL")
	}

	own := serviceCase{protocol: policy.NATS, host: serviceHost, port: server.Port}.start(t)
	conn := own.call()
	greeting, err := bufio.NewReader(conn).ReadString('\n')
	check(t, err)
	holds(t, greeting, `"tls_required":true`)
	secured := tls.Client(conn, own.tls(serviceHost))
	same(t, publishOn(secured, bufio.NewReader(secured), fmt.Sprintf("CONNECT {\"auth_token\":%q}\r\n", dblab.Password)+message), "+OK\n+OK")
	same(t, server.Heard(), "a hi\n")

	c.secret, c.adjust = dblab.Password, func(c *Config) { c.Roots = nil }
	holds(t, c.start(t).publish(quietConnect), "--ca adds a root")
	c.port = dblab.StartNATS(t, dblab.NATSSetup{Token: true, Address: public}).Port
	holds(t, c.start(t).publish(quietConnect), `sbxc: denied: secret "URL" goes only over TLS or to loopback`)
}

func TestNATSServerShowsNeitherClusterNorSecret(t *testing.T) {
	got := serviceCase{protocol: policy.NATS, secret: dblab.Password, port: serveRaw(t, func(conn *net.TCPConn) {
		const info = "INFO {\"server_id\":\"one\",\"connect_urls\":[\"10.9.8.7:4222\"]}\r\n"
		fmt.Fprint(conn, info)
		line, _ := bufio.NewReader(conn).ReadString('\n')
		fmt.Fprintf(conn, "%s-ERR 'bad %s'\r\nMSG a 1 2\r\nhi\r\n", info, strings.TrimSpace(line))
	})}.start(t).say(quietConnect)
	if holds(t, got, `"server_id":"one"`, `"auth_token":"****`, "does not speak nats"); strings.Contains(got, "10.9") || strings.Contains(got, "MSG") {
		t.Errorf("got %q", got)
	}
}
