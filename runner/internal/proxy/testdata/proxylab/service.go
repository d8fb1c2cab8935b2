package proxylab

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy"
)

// ServiceHost resolves to [Public], so a secret needs TLS to go there.
const ServiceHost = "db.example.com"

// ServiceCase is a policy with one rule for a service and, if Secret is set, a secret named
// URL.
type ServiceCase struct {
	Protocol policy.Protocol
	// Host defaults to localhost, and Capability to the weakest one that the protocol needs.
	Host, Capability string
	Port             uint16
	Secret           string
	// Attributes go into the rule, and Blocks after it.
	Attributes, Blocks string
	Adjust             func(*proxy.Config)
}

// Body returns the body of the policy, and fills in the defaults.
func (c *ServiceCase) Body() string {
	if c.Host == "" {
		c.Host = "localhost"
	}
	if c.Capability == "" {
		switch c.Protocol {
		case policy.Postgres:
			c.Capability = "database_read"
		case policy.Redis:
			c.Capability = "cache_access"
		case policy.NATS:
			c.Capability = "queue_publish"
		}
	}
	body := fmt.Sprintf("capabilities = [%q]\n", c.Capability) + Rule("service", c.Host, fmt.Sprintf("protocol = %q", c.Protocol), c.Attributes) + c.Blocks
	if c.Secret != "" {
		body += "\nsecret \"URL\" {\nenv = \"URL\"\negress = [\"service\"]\n}"
	}
	return body
}

// Service is a fixture for a [ServiceCase].
type Service struct {
	*Fixture
	ServiceCase
}

// Start starts a proxy for the case. The test fails if the server's password shows in its
// events or variables.
func (c ServiceCase) Start(t testing.TB) Service {
	t.Helper()
	f := Start(t, c.Port, c.Body(), func(config *proxy.Config) {
		if config.Getenv = Env("URL", c.Secret); c.Adjust != nil {
			c.Adjust(config)
		}
	})
	t.Cleanup(func() {
		if f.Count(dblab.Password[:7]) > 0 || strings.Contains(fmt.Sprint(f.Env), dblab.Password[:7]) {
			t.Errorf("the password shows in the events or in %v", f.Env)
		}
	})
	return Service{f, c}
}

// Open connects to the service through the proxy.
func (f Service) Open() *net.TCPConn { return f.Connect(f.Host, f.Port) }

// Send sends text, half-closes the connection, and returns all that it receives.
func (f Service) Send(text string) string {
	conn := f.Open()
	go func() {
		fmt.Fprint(conn, text)
		_ = conn.CloseWrite() // the proxy may have closed the connection
	}()
	got, _ := io.ReadAll(conn)
	return string(got)
}

// Listen opens a port on 127.0.0.1 that forwards real clients to the proxy, and returns it.
func (f Service) Listen() uint16 {
	listener, port := netlab.Listen(f.T, "127.0.0.1")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			f.ServeConn(conn.(*net.TCPConn), f.Decider.Route(policy.Host(f.Host), f.Port), netip.MustParseAddr("127.0.0.1"))
		}
	}()
	f.T.Cleanup(func() {
		listener.Close()
		<-ended
	})
	return port
}

// PostgresStartup is a startup message for the user reader and the database shop.
const PostgresStartup = "\x00\x00\x00\x23\x00\x03\x00\x00user\x00reader\x00database\x00shop\x00\x00"
