package testbed

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/mdlayher/netlink/nlenc"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

const credentialHeader = "X-Api-Key"

// servers opens a mock server for any host.
type servers struct {
	// root is the self-signed certificate that all of them use, in PEM.
	root []byte
	tls  *tls.Config
}

func newServers(probes []Probe) (*servers, error) {
	if err := routeAllToLoopback(); err != nil {
		return nil, fmt.Errorf("setting up the simulated network: %w", err)
	}
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	seen := map[policy.Host]bool{}
	for _, p := range probes {
		for _, attempt := range p.Attempts {
			host := attempt.Request.Host
			if addr, literal := host.Addr(); literal && !seen[host] {
				template.IPAddresses = append(template.IPAddresses, addr.AsSlice())
			} else if !seen[host] {
				template.DNSNames = append(template.DNSNames, string(host))
			}
			seen[host] = true
		}
	}
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	return &servers{
		root: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		tls: &tls.Config{
			Certificates:     []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
			CurvePreferences: []tls.CurveID{tls.X25519}, SessionTicketsDisabled: true,
		},
	}, err
}

// routeAllToLoopback brings up loopback, the testbed's only interface, and routes all
// addresses to it.
func routeAllToLoopback() error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	execute := func(kind netlink.HeaderType, flags netlink.HeaderFlags, data []byte) error {
		_, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | flags}, Data: data})
		return err
	}
	const loopbackIndex = 1
	// struct ifinfomsg: the index, the flags, and which of them to change.
	link := make([]byte, 4, unix.SizeofIfInfomsg)
	for _, field := range []uint32{loopbackIndex, unix.IFF_UP, unix.IFF_UP} {
		link = append(link, nlenc.Uint32Bytes(field)...)
	}
	device, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.RTA_OIF, Data: nlenc.Uint32Bytes(loopbackIndex)}})
	if err = errors.Join(err, execute(unix.RTM_NEWLINK, 0, link)); err != nil {
		return err
	}
	route := func(family byte) error {
		// struct rtmsg, with a prefix length of zero.
		message := []byte{family, 0, 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0}
		return execute(unix.RTM_NEWROUTE, netlink.Create, append(message, device...))
	}
	// If IPv6 is disabled, opening an IPv6 server fails later and reports that.
	_ = route(unix.AF_INET6)
	return route(unix.AF_INET)
}

// observation is what a mock server received during one attempt.
type observation struct {
	connected, requested, published bool
	credential                      string
}

// proves reports whether the server received what the probe's access needs.
func (o observation) proves(p Probe) bool {
	switch p.Access.Verb {
	case policy.Connect:
		return o.connected
	case policy.Request:
		return o.requested
	case policy.Publish:
		return o.published
	case policy.SendSecret:
		return strings.Contains(o.credential, p.Value)
	}
	return false
}

// server is the mock for one host and port, during one attempt.
type server struct {
	listener net.Listener
	done     sync.WaitGroup
	end      context.CancelFunc
	seen     observation
}

func (all *servers) open(attempt Attempt) (*server, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		// A local route alone does not allow binding an IPv6 address.
		return socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1) })
	}}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", netip.AddrPortFrom(attempt.Server, attempt.Request.Port).String())
	if err != nil {
		return nil, unsupported("a mock server cannot listen there: " + cause(err))
	}
	ctx, end := context.WithCancel(context.Background())
	s := &server{listener: listener, end: end}
	s.done.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			stop := context.AfterFunc(ctx, func() { conn.Close() })
			s.seen.connected = true
			stream := conn
			if attempt.TLS {
				stream = tls.Server(conn, all.tls)
			}
			if attempt.Request.Verb == policy.Publish {
				s.seen.published = serveNATS(stream, all.tls, attempt.Request.Name) || s.seen.published
			} else if attempt.Protocol == policy.HTTP {
				s.serveHTTP(stream)
			}
			stop()
			conn.Close()
		}
	})
	return s, nil
}

func (s *server) serveHTTP(conn net.Conn) {
	if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
		s.seen.requested, s.seen.credential = true, request.Header.Get(credentialHeader)
		// The request is already recorded, so a failure to reply does not matter.
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
	}
}

func (s *server) close() observation {
	s.listener.Close()
	s.end()
	s.done.Wait()
	return s.seen
}
