package netlab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"
)

// Identity is the certificate of every test server, and the root that signed it.
type Identity struct {
	Certificate tls.Certificate
	// RootPEM is the root, as --ca reads it.
	RootPEM []byte
}

// ServerIdentity is valid for example.com, example.org, their direct subdomains, and loopback.
var ServerIdentity = sync.OnceValue(func() Identity {
	return NewIdentity("example.com", "*.example.com", "example.org", "*.example.org", "localhost")
})

// NewIdentity makes a root, and a certificate that is valid for some names and for loopback.
func NewIdentity(names ...string) Identity {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	rootDER := func() []byte {
		root := &x509.Certificate{Subject: pkix.Name{CommonName: "test root"}, NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
		der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
		must(err)
		return der
	}()
	root, err := x509.ParseCertificate(rootDER)
	must(err)
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test server"}, NotBefore: from, NotAfter: until,
		DNSNames:    names,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, root, leafKey.Public(), key)
	must(err)
	return Identity{
		Certificate: tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: leafKey},
		RootPEM:     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rootDER}),
	}
}

// Listen opens a free port on an address until the test ends.
func Listen(t testing.TB, address string) (net.Listener, uint16) {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

// Wire selects a server's transport.
type Wire uint8

// These are the transports. Plain and TLS offer both HTTP/1.1 and HTTP/2.
const (
	Plain Wire = iota
	TLS
	TLSWithoutHTTP2
)

// Serve runs a web server on an address until the test ends, and returns its port.
func Serve(t testing.TB, address string, wire Wire, handler http.HandlerFunc) uint16 {
	t.Helper()
	listener, port := Listen(t, address)
	serve(t, listener, wire, handler)
	return port
}

// ServeAt is [Serve] on one port of all addresses, for a host that [EachUser] made.
func ServeAt(t testing.TB, port int, wire Wire, handler http.HandlerFunc) {
	t.Helper()
	if os.Getenv(insideVariable) == "" {
		t.Fatal("this would listen on the machine's own addresses; use netlab.EachUser")
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: port})
	if err != nil {
		t.Fatal(err)
	}
	serve(t, listener, wire, handler)
}

func serve(t testing.TB, listener net.Listener, wire Wire, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(wire == TLS)
	server.Protocols.SetUnencryptedHTTP2(wire == Plain)
	t.Cleanup(func() { server.Close() })
	go func() {
		// Both calls return only when the server is closed.
		if wire == Plain {
			_ = server.Serve(listener)
		} else {
			server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{ServerIdentity().Certificate}}
			_ = server.ServeTLS(listener, "", "")
		}
	}()
}

// ServeTCP calls handle for each connection to 127.0.0.1 until the test ends, and returns the port.
func ServeTCP(t testing.TB, handle func(*net.TCPConn)) uint16 {
	t.Helper()
	listener, port := Listen(t, "127.0.0.1")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
	return port
}
