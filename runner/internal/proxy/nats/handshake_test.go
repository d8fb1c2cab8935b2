package nats_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

// checkHandshakeFirst publishes through the proxy to a server that expects TLS before INFO.
func checkHandshakeFirst(t *testing.T, port uint16, received func() string) {
	const message = "PUB a 2\r\nhi\r\n"
	c := proxylab.ServiceCase{Protocol: policy.NATS, Host: "localhost", Port: port, Secret: dblab.Password}
	proxylab.Equal(t, publish(c.Start(t), quietConnect+message), "")
	proxylab.Equal(t, received(), "a hi\n")
	for _, c.Secret = range []string{dblab.Password, ""} {
		r := c.Start(t)
		conn := tls.Client(r.Open(), r.TLSConfig("localhost"))
		in := bufio.NewReader(conn)
		greeting, err := in.ReadString('\n')
		lab.Check(t, err)
		proxylab.Contains(t, greeting, `"tls_required":true`)
		proxylab.Equal(t, publishOn(conn, in, fmt.Sprintf("CONNECT {\"auth_token\":%q}\r\n", dblab.Password)+message), "+OK\n+OK")
		proxylab.Equal(t, received(), "a hi\n")
	}
}

// inFrontOf relays connections to a server, after prepare.
func inFrontOf(t *testing.T, server *dblab.NATS, prepare func(net.Conn) net.Conn) uint16 {
	return proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		client := prepare(conn)
		behind, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", server.Port))
		if err != nil {
			return
		}
		defer behind.Close()
		go io.Copy(client, behind) //nolint:errcheck // the client checks what arrives
		_, _ = io.Copy(behind, client)
	})
}

func TestServersThatDoNotGreetAtOnce(t *testing.T) {
	t.Parallel()
	proxylab.SetUpNetwork(t)
	server := dblab.StartNATS(t, dblab.NATSSetup{Token: true})
	checkHandshakeFirst(t, inFrontOf(t, server, func(conn net.Conn) net.Conn {
		return tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{netlab.ServerIdentity().Certificate}})
	}), server.Received)

	slow := proxylab.ServiceCase{Protocol: policy.NATS, Secret: dblab.Password, Port: inFrontOf(t, server, func(conn net.Conn) net.Conn {
		time.Sleep(400 * time.Millisecond)
		return conn
	})}
	proxylab.Equal(t, publish(slow.Start(t), quietConnect+"PUB a 0\r\n\r\n"), "")
	proxylab.Equal(t, server.Received(), "a \n")
}
