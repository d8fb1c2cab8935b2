package service_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

// eachService runs a test with each protocol's first message, and with a secret URL for the port.
func eachService(t *testing.T, test func(t *testing.T, start func(proxylab.ServiceCase) proxylab.Service, opening string)) {
	for protocol, opening := range map[policy.Protocol]string{policy.Postgres: proxylab.PostgresStartup, policy.Redis: "GET k\r\n", policy.NATS: "PING\r\n"} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			test(t, func(c proxylab.ServiceCase) proxylab.Service {
				c.Protocol, c.Secret = protocol, fmt.Sprintf("%s://reader:%s@localhost:%d", protocol, dblab.Escaped, c.Port)
				if protocol == policy.Postgres {
					c.Secret += "/shop"
				}
				return c.Start(t)
			}, opening)
		})
	}
}

func TestServiceFaultsCostOneConnection(t *testing.T) {
	eachService(t, func(t *testing.T, start func(proxylab.ServiceCase) proxylab.Service, opening string) {
		for cause, server := range map[string]func(*net.TCPConn){
			"no answer within quota.connect_timeout": func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) },
			"connection reset":                       func(conn *net.TCPConn) { netio.Reset(conn) },
			"is not valid": func(conn *net.TCPConn) {
				fmt.Fprint(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
				_, _ = io.Copy(io.Discard, conn)
			},
		} {
			r := start(proxylab.ServiceCase{Port: proxylab.ServeTCP(t, server), Blocks: "quota {\nconnect_timeout = \"300ms\"\nconnections = 2\n}"})
			for range 3 {
				proxylab.Contains(t, r.Send(opening), "sbxc: connect localhost:", "failed: ")
			}
			r.Expect(cause)
		}
	})
}

func TestServiceClientsThatViolateTheProtocol(t *testing.T) {
	eachService(t, func(t *testing.T, start func(proxylab.ServiceCase) proxylab.Service, opening string) {
		r := start(proxylab.ServiceCase{Port: proxylab.ServeTCP(t, func(conn *net.TCPConn) {
			if strings.HasPrefix(opening, "PING") {
				fmt.Fprint(conn, "INFO {}\r\n")
			} else {
				fmt.Fprint(conn, "+OK\r\n")
			}
			_, _ = io.Copy(io.Discard, conn)
		})})
		// These connections stay open, and must not block others.
		fmt.Fprint(r.Open(), opening[:3])
		r.Open()
		proxylab.Contains(t, r.Send("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n"), "sbxc: denied: the rule allows only "+string(r.Protocol))
		r.Expect("deny connect localhost")
		proxylab.Contains(t, r.Send(strings.Repeat("a", 1<<20)), "allows only")
	})
}

func TestServicesAskForApproval(t *testing.T) {
	eachService(t, func(t *testing.T, start func(proxylab.ServiceCase) proxylab.Service, opening string) {
		port := proxylab.ServeTCP(t, func(conn *net.TCPConn) { fmt.Fprint(conn, "\n") })
		for answer, outcome := range map[bool]string{false: `sbxc: denied: egress "service" asks for approval, which was not given`, true: "failed: "} {
			r := start(proxylab.ServiceCase{Port: port, Attributes: "approve = true", Adjust: func(c *proxy.Config) {
				c.Approve = func(context.Context, policy.Access) bool { return answer }
			}})
			proxylab.Contains(t, r.Send(opening), outcome)
			if r.Count("asks for approval") != 1 {
				t.Errorf("the answer %v was recorded %d times", answer, r.Count("asks for approval"))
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
		c := proxylab.ServiceCase{Protocol: policy.Postgres, Secret: secret}
		_, err := proxy.New(t.Context(), proxy.Config{
			Decider: netlab.Policy(t, strings.ReplaceAll(c.Body(), "PORT", "5432")).Decider(policy.AssumedLayout()),
			Getenv:  func(string) string { return secret },
		})
		if proxylab.Contains(t, fmt.Sprint(err), `secret "URL"`, want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the password shows in %v", err)
		}
	}
}

func TestServiceURLGoesOnlyToItsOwnHost(t *testing.T) {
	r := proxylab.ServiceCase{Protocol: policy.Redis, Host: "*.example.com", Port: 6379, Secret: "rediss://:" + dblab.Escaped + "@" + proxylab.ServiceHost}.Start(t)
	r.Host = "other.example.com"
	proxylab.Equal(t, r.Send("PING\r\n"), "-NOPERM sbxc: denied: the URL of secret \"URL\" names another host or port\r\n")
	r.Host = proxylab.ServiceHost
	proxylab.Contains(t, r.Send("PING\r\n"), "connection refused")
}
