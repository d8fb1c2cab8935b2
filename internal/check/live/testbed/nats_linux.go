package testbed

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
)

// publish sends one empty NATS message, and returns the error that it got in reply.
// It then waits for the reply to a PING, by which time the server has read the
// message if the egress proxy passed it on.
func publish(conn net.Conn, subject string) (string, error) {
	if _, err := fmt.Fprintf(conn, "CONNECT {\"verbose\":false}\r\nPUB %s 0\r\n\r\nPING\r\n", subject); err != nil {
		return "", err
	}
	outcome := "the mock server did not receive it"
	lines := bufio.NewScanner(conn)
	for lines.Scan() && lines.Text() != "PONG" {
		if strings.HasPrefix(lines.Text(), "-ERR") {
			outcome = lines.Text()
		}
	}
	return outcome, lines.Err()
}

// serveNATS acts as a NATS server until the connection closes, and reports whether a
// message to the subject arrived. It offers TLS, because the egress proxy sends a
// secret to another machine only over TLS.
func serveNATS(conn net.Conn, config *tls.Config, subject string) (published bool) {
	const greeting = `INFO {"server_id":"mock","version":"2.10.0","max_payload":1048576,"tls_available":true}` + "\r\n"
	if _, err := io.WriteString(conn, greeting); err != nil {
		return false
	}
	peeked := peekedConn{conn, bufio.NewReader(conn)}
	conn = peeked
	const tlsHandshakeRecord = 22
	if first, err := peeked.reader.Peek(1); err == nil && first[0] == tlsHandshakeRecord {
		conn = tls.Server(peeked, config)
	}
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		switch lines.Text() {
		case "PUB " + subject + " 0":
			published = true
		case "PING":
			// If this fails, so does the next read.
			_, _ = io.WriteString(conn, "PONG\r\n")
		}
	}
	return published
}

// peekedConn is a connection whose reads go through a buffer.
type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
