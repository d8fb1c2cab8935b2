package dblab

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// NATSSetup configures a NATS server. By default the server accepts the user app with
// [Password], without TLS, on 127.0.0.1.
type NATSSetup struct {
	// Token makes the server accept the password as a token.
	Token, TLS bool
	// HandshakeFirst is the value of handshake_first, which needs version 2.10.4.
	HandshakeFirst string
	// Address must be in the test's own network namespace.
	Address string
}

// NATS is a server, and a subscriber to every subject.
type NATS struct {
	Port uint16

	t    testing.TB
	conn net.Conn
	in   *bufio.Reader
}

// StartNATS starts the server and the subscriber.
func StartNATS(t testing.TB, setup NATSSetup) *NATS {
	t.Helper()
	if setup.Address == "" {
		setup.Address = "127.0.0.1"
	}
	n := &NATS{Port: freePort(t), t: t}
	args, login := []string{"--user", "app", "--pass", Password}, `"user":"app","pass"`
	if setup.Token {
		args, login = []string{"--auth", Password}, `"auth_token"`
	}
	dir := serverDir(t)
	if setup.HandshakeFirst != "" {
		write(t, dir, "conf", "tls { cert_file: cert.pem, key_file: key.pem, handshake_first: "+setup.HandshakeFirst+" }")
		args = append(args, "-c", "conf")
	} else if setup.TLS {
		args = append(args, "--tlscert", "cert.pem", "--tlskey", "key.pem")
	}
	start(t, command(dir, program(t, "nats-server"), append(args, "-a", setup.Address, "-p", decimal(n.Port))...), "Server is ready")
	var err error
	n.conn, err = net.Dial("tcp", net.JoinHostPort(setup.Address, decimal(n.Port)))
	lab.Check(t, err)
	t.Cleanup(func() { n.conn.Close() })
	if setup.HandshakeFirst == "" {
		_, err = bufio.NewReader(n.conn).ReadString('\n')
		lab.Check(t, err)
	}
	if setup.TLS {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(netlab.ServerIdentity().RootPEM)
		n.conn = tls.Client(n.conn, &tls.Config{RootCAs: roots, ServerName: "localhost"})
	}
	n.in = bufio.NewReader(n.conn)
	fmt.Fprintf(n.conn, "CONNECT {\"verbose\":false,\"headers\":true,%s:%q}\r\nSUB > 1\r\n", login, Password)
	n.Received()
	return n
}

// Received returns the messages that the server has received since the last call, one
// "SUBJECT PAYLOAD" per line, with any headers before the payload.
func (n *NATS) Received() string {
	n.t.Helper()
	var all strings.Builder
	for fmt.Fprint(n.conn, "PING\r\n"); ; {
		line, err := n.in.ReadString('\n')
		lab.Check(n.t, err)
		switch words := strings.Fields(line); words[0] {
		case "PONG":
			return all.String()
		case "PING":
			fmt.Fprint(n.conn, "PONG\r\n")
		case "MSG", "HMSG":
			size, err := strconv.Atoi(words[len(words)-1])
			lab.Check(n.t, err)
			payload := make([]byte, size+2)
			_, err = io.ReadFull(n.in, payload)
			lab.Check(n.t, err)
			fmt.Fprintf(&all, "%s %s\n", words[1], payload[:size])
		}
	}
}
