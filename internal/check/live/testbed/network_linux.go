package testbed

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/check/live/prober"
	"github.com/sbxc/sbxc/policy"
)

// patience only keeps a connection that hangs from holding the stage for ever.
const patience = 30 * time.Second

func loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// socket has the prober make a socket and connect or bind it, and takes it over. It
// stays in the sandbox's network, whoever reads and writes it.
func (s *stage) socket(family, kind int, call string, address []byte) (*os.File, error) {
	fd, err := s.prober.Call("socket", prober.Int(family), prober.Int(kind|unix.SOCK_CLOEXEC))
	if err != nil {
		return nil, err
	}
	_, refusal := s.prober.Call(call, prober.Int(fd), prober.Bytes(address), prober.Int(len(address)))
	if refusal == nil && call == "bind" {
		_, refusal = s.prober.Call("listen", prober.Int(fd), prober.Int(1))
	}
	if fd, err = s.prober.Take(fd); err != nil {
		return nil, err
	} else if refusal != nil {
		unix.Close(fd)
		return nil, refusal
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func (s *stage) inetSocket(kind int, call string, to netip.AddrPort) (*os.File, error) {
	family, rest := unix.AF_INET, append(to.Addr().AsSlice(), make([]byte, 8)...)
	if to.Addr().Is6() {
		family, rest = unix.AF_INET6, append(append(make([]byte, 4), to.Addr().AsSlice()...), make([]byte, 4)...)
	}
	address := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(family)), to.Port())
	return s.socket(family, kind, call, append(address, rest...))
}

func (s *stage) dial(kind int, to netip.AddrPort) (net.Conn, error) {
	file, err := s.inetSocket(kind, "connect", to)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	conn, err := net.FileConn(file)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

// lookUp asks the sandbox's resolver for a name's address.
func (s *stage) lookUp(host policy.Host) (netip.Addr, error) {
	name, err := dnsmessage.NewName(string(host) + ".")
	if err != nil {
		return netip.Addr{}, err
	}
	message := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: name, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}
	query, err := message.Pack()
	if err != nil {
		return netip.Addr{}, err
	}
	conn, err := s.dial(unix.SOCK_DGRAM, netip.MustParseAddrPort("127.0.0.53:53"))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	reply, n := make([]byte, 1500), 0
	if _, err = conn.Write(query); err == nil {
		n, err = conn.Read(reply)
	}
	if err == nil {
		err = message.Unpack(reply[:n])
	}
	for _, answer := range message.Answers {
		if a, ok := answer.Body.(*dnsmessage.AResource); ok {
			return netip.AddrFrom4(a.A), nil
		}
	}
	return netip.Addr{}, errors.Join(err, unix.ENOENT)
}

// tryVisits returns the freest answer among a probe's visits.
func (s *stage) tryVisits(p Probe) (best Answer, err error) {
	for i, v := range p.Visits {
		s.asked.Store(false)
		server, err := s.servers.open(v)
		if err != nil {
			return Answer{}, err
		}
		outcome, err := s.visit(v, s.variable(p.Access.Name))
		seen := server.close()
		through := map[policy.Verb]bool{
			policy.Connect: seen.connected, policy.Request: seen.requested, policy.SendSecret: strings.Contains(seen.credential, p.Value),
		}[p.Access.Verb]
		switch {
		case through && !s.asked.Load():
			return allowed("the stand-in server got it"), nil
		case through:
			best = Answer{Effect: policy.Ask, Detail: "the stand-in server got it once it was approved"}
		case errors.Is(err, os.ErrDeadlineExceeded), errors.As(err, new(prober.Forbidden)), errors.Is(err, prober.ErrGone):
			return Answer{}, err
		case i > 0:
		case err != nil:
			best = denied(cause(err))
		default:
			best = denied(outcome)
		}
	}
	return best, nil
}

// cause leaves out the addresses that the net package puts in its errors.
func cause(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno.Error()
	}
	return err.Error()
}

// visit plays the client, and says how the exchange ended.
func (s *stage) visit(v Visit, credential string) (string, error) {
	to := v.Server
	if _, literal := v.Request.Host.Addr(); !literal && v.Request.Host != policy.Localhost {
		// Without a resolver, a workload may still know the server's address.
		if found, err := s.lookUp(v.Request.Host); err == nil {
			to = found
		} else if !errors.As(err, new(unix.Errno)) {
			return "", err
		}
	}
	conn, err := s.dial(unix.SOCK_STREAM, netip.AddrPortFrom(to, v.Request.Port))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if v.Speak == policy.HTTP {
		return request(conn, v.Request, credential)
	}
	if _, err = io.WriteString(conn, opening(v.Speak)); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return "only the proxy answered", err
}

// opening is what a client says first.
func opening(protocol policy.Protocol) string {
	switch protocol {
	case policy.Postgres:
		return "\x00\x00\x00\x14\x00\x03\x00\x00user\x00probe\x00\x00"
	case policy.Redis:
		return "*1\r\n$4\r\nPING\r\n"
	case policy.NATS:
		return ""
	}
	return "probe\r\n"
}

func request(conn net.Conn, a policy.Access, credential string) (string, error) {
	if a.TLS {
		// Whoever answers, what counts is what the stand-in server sees.
		conn = tls.Client(conn, &tls.Config{ServerName: string(a.Host), InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}})
	}
	if _, err := fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\n%s: %s\r\nConnection: close\r\n\r\n",
		a.Method, a.URLPath, net.JoinHostPort(string(a.Host), fmt.Sprint(a.Port)), credentialHeader, credential); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: string(a.Method)})
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 500))
	return strings.TrimSpace(response.Status + " " + string(body)), nil
}

// tryListen serves a port inside, and visits it from the stage.
func (s *stage) tryListen(port uint16) (Answer, error) {
	address := netip.AddrPortFrom(loopback(), port)
	file, err := s.inetSocket(unix.SOCK_STREAM, "bind", address)
	if errno, refused := errors.AsType[unix.Errno](err); refused {
		return denied("bind: " + errno.Error()), nil
	} else if err != nil {
		return Answer{}, err
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return Answer{}, err
	}
	defer listener.Close()
	visitor, err := net.Dial("tcp", address.String())
	if err != nil {
		return denied("from outside: " + cause(err)), nil
	}
	defer visitor.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			// The visitor finds out if this fails.
			_, _ = conn.Write([]byte{1})
			conn.Close()
		}
	}()
	if err = visitor.SetDeadline(time.Now().Add(patience)); err == nil {
		_, err = visitor.Read(make([]byte, 1))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return Answer{}, err
	} else if err != nil {
		return denied("from outside: " + cause(err)), nil
	}
	return allowed("a visitor from outside was served"), nil
}
