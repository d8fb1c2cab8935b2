package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
)

// serviceHost leads to the public address, so a secret needs TLS to go there.
const serviceHost = "db.example.com"

// serviceCase is a policy with one rule for a service, and perhaps a secret named URL.
type serviceCase struct {
	protocol policy.Protocol
	// host is localhost by default, and capability the weakest that the protocol takes.
	host, capability string
	port             uint16
	secret           string
	// attributes go into the rule, and blocks after it.
	attributes, blocks string
	adjust             func(*Config)
}

func (c *serviceCase) body() string {
	if c.host == "" {
		c.host = "localhost"
	}
	if c.capability == "" {
		c.capability = map[policy.Protocol]string{policy.Postgres: "database_read", policy.Redis: "cache_access", policy.NATS: "queue_publish"}[c.protocol]
	}
	body := fmt.Sprintf("capabilities = [%q]\n", c.capability) + rule("service", c.host, fmt.Sprintf("protocol = %q", c.protocol), c.attributes) + c.blocks
	if c.secret != "" {
		body += "\nsecret \"URL\" {\nenv = \"URL\"\negress = [\"service\"]\n}"
	}
	return body
}

type serviceRig struct {
	*rig
	serviceCase
}

func (c serviceCase) start(t testing.TB) serviceRig {
	t.Helper()
	r := newRig(t, c.port, c.body(), func(config *Config) {
		if config.Getenv = func(name string) string { return map[string]string{"URL": c.secret}[name] }; c.adjust != nil {
			c.adjust(config)
		}
	})
	t.Cleanup(func() {
		if r.count(dblab.Password[:7]) > 0 || strings.Contains(fmt.Sprint(r.Env), dblab.Password[:7]) {
			t.Errorf("the password shows in the events or in %v", r.Env)
		}
	})
	return serviceRig{r, c}
}

func (r serviceRig) call() *net.TCPConn { return r.connect(r.host, r.port) }

// say sends text, finishes, and returns all that comes back.
func (r serviceRig) say(text string) string {
	conn := r.call()
	go func() {
		fmt.Fprint(conn, text)
		_ = conn.CloseWrite() // the proxy may have hung up
	}()
	got, _ := io.ReadAll(conn)
	return string(got)
}

// door opens a port of 127.0.0.1 that leads real clients to the proxy.
func (r serviceRig) door() uint16 {
	listener, port := netlab.Listen(r.t, "127.0.0.1")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.open(conn.(*net.TCPConn), r.config.Decider.Route(policy.Host(r.host), r.port), netip.MustParseAddr("127.0.0.1"))
		}
	}()
	r.t.Cleanup(func() {
		listener.Close()
		<-ended
	})
	return port
}

// output returns both streams of a command, however it ends.
func output(cmd *exec.Cmd) string {
	text, _ := cmd.CombinedOutput()
	return strings.TrimSpace(string(text))
}

func same(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %.900q\nwant %.900q", got, want)
	}
}

func dryRun(c *Config) { c.DryRun = true }

const postgresStartup = "\x00\x00\x00\x23\x00\x03\x00\x00user\x00reader\x00database\x00shop\x00\x00"

// eachService runs a test with each protocol's first words, and a URL for a port.
func eachService(t *testing.T, test func(t *testing.T, start func(serviceCase) serviceRig, opening string)) {
	for protocol, opening := range map[policy.Protocol]string{policy.Postgres: postgresStartup, policy.Redis: "GET k\r\n", policy.NATS: "PING\r\n"} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			test(t, func(c serviceCase) serviceRig {
				c.protocol, c.secret = protocol, fmt.Sprintf("%s://reader:%s@localhost:%d", protocol, dblab.Escaped, c.port)
				if protocol == policy.Postgres {
					c.secret += "/shop"
				}
				return c.start(t)
			}, opening)
		})
	}
}

func TestServiceFaultsCostOneConnection(t *testing.T) {
	eachService(t, func(t *testing.T, start func(serviceCase) serviceRig, opening string) {
		for cause, server := range map[string]func(*net.TCPConn){
			"no answer within quota.connect_timeout": func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) },
			"connection reset":                       func(conn *net.TCPConn) { reset(conn) },
			"does not speak": func(conn *net.TCPConn) {
				fmt.Fprint(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
				_, _ = io.Copy(io.Discard, conn)
			},
		} {
			r := start(serviceCase{port: serveRaw(t, server), blocks: "quota {\nconnect_timeout = \"300ms\"\nconnections = 2\n}"})
			for range 3 {
				holds(t, r.say(opening), "sbxc: connect localhost:", "failed: ")
			}
			r.expect(cause)
		}
	})
}

func TestServiceClientsThatLeaveTheProtocol(t *testing.T) {
	eachService(t, func(t *testing.T, start func(serviceCase) serviceRig, opening string) {
		r := start(serviceCase{port: serveRaw(t, func(conn *net.TCPConn) {
			if strings.HasPrefix(opening, "PING") {
				fmt.Fprint(conn, "INFO {}\r\n")
			} else {
				fmt.Fprint(conn, "+OK\r\n")
			}
			_, _ = io.Copy(io.Discard, conn)
		})})
		// These stay open, and hold nothing up.
		fmt.Fprint(r.call(), opening[:3])
		r.call()
		holds(t, r.say("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n"), "sbxc: denied: the rule speaks only "+string(r.protocol))
		r.expect("deny connect localhost")
		holds(t, r.say(strings.Repeat("a", 1<<20)), "speaks only")
	})
}

func TestServicesAskForApproval(t *testing.T) {
	eachService(t, func(t *testing.T, start func(serviceCase) serviceRig, opening string) {
		port := serveRaw(t, func(conn *net.TCPConn) { fmt.Fprint(conn, "\n") })
		for answer, outcome := range map[bool]string{false: `sbxc: denied: egress "service" asks for approval, which was not given`, true: "failed: "} {
			r := start(serviceCase{port: port, attributes: "approve = true", adjust: func(c *Config) {
				c.Approve = func(context.Context, policy.Access) bool { return answer }
			}})
			holds(t, r.say(opening), outcome)
			if r.count("asks for approval") != 1 {
				t.Errorf("the answer %v was recorded %d times", answer, r.count("asks for approval"))
			}
		}
	})
}

func TestServiceSecretsAreCheckedAtLaunch(t *testing.T) {
	for secret, want := range map[string]string{
		"postgresql://app:hunter2@elsewhere.example.com/shop": `egress "service" does not grant the host and port of its URL`,
		"postgresql://app:hunter2@localhost:5433/shop":        `egress "service" does not grant the host and port of its URL`,
		"hunter2": "it is not a URL such as postgresql://",
	} {
		c := serviceCase{protocol: policy.Postgres, secret: secret}
		_, err := New(t.Context(), Config{
			Decider: netlab.Policy(t, strings.ReplaceAll(c.body(), "PORT", "5432")).Decider(policy.AssumedLayout()),
			Getenv:  func(string) string { return secret },
		})
		if holds(t, fmt.Sprint(err), `secret "URL"`, want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the password shows in %v", err)
		}
	}
}

func TestServiceURLGoesOnlyToItsOwnHost(t *testing.T) {
	r := serviceCase{protocol: policy.Redis, host: "*.example.com", port: 6379, secret: "rediss://:" + dblab.Escaped + "@" + serviceHost}.start(t)
	r.host = "other.example.com"
	same(t, r.say("PING\r\n"), "-NOPERM sbxc: denied: the URL of secret \"URL\" names another host or port\r\n")
	r.host = serviceHost
	holds(t, r.say("PING\r\n"), "connection refused")
}
