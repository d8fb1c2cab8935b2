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

// timeout keeps a hung connection from blocking the testbed forever.
const timeout = 30 * time.Second

func loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// attach makes the prober create a socket, and connect or bind it. The refusal is that of the second step.
func (s *testbed) attach(family, kind int, call string, address []byte) (fd int, refusal, err error) {
	if fd, err = s.prober.Call("socket", prober.Int(family), prober.Int(kind|unix.SOCK_CLOEXEC)); err != nil {
		return -1, nil, err
	}
	_, refusal = s.prober.Call(call, prober.Int(fd), prober.Bytes(address), prober.Int(len(address)))
	if refusal == nil && call == "bind" {
		_, refusal = s.prober.Call("listen", prober.Int(fd), prober.Int(1))
	}
	return fd, refusal, nil
}

// socket also takes the descriptor. The socket stays in the sandbox's network namespace, whichever process uses it.
func (s *testbed) socket(family, kind int, call string, address []byte) (*os.File, error) {
	fd, refusal, err := s.attach(family, kind, call, address)
	if err != nil {
		return nil, err
	} else if fd, err = s.prober.Take(fd); err != nil {
		return nil, err
	} else if refusal != nil {
		unix.Close(fd)
		return nil, refusal
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func socketAddress(to netip.AddrPort) (family int, address []byte) {
	family, rest := unix.AF_INET, append(to.Addr().AsSlice(), make([]byte, 8)...)
	if to.Addr().Is6() {
		family, rest = unix.AF_INET6, append(append(make([]byte, 4), to.Addr().AsSlice()...), make([]byte, 4)...)
	}
	return family, append(binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(family)), to.Port()), rest...)
}

func (s *testbed) inetSocket(kind int, call string, to netip.AddrPort) (*os.File, error) {
	family, address := socketAddress(to)
	return s.socket(family, kind, call, address)
}

func (s *testbed) dial(kind int, to netip.AddrPort) (net.Conn, error) {
	if s.Way == InMicroVM {
		return s.guestSocket(kind, "connect", to)
	}
	file, err := s.inetSocket(kind, "connect", to)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	conn, err := net.FileConn(file)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(timeout))
	}
	return conn, err
}

// lookUp asks the sandbox's resolver for a name's address.
func (s *testbed) lookUp(host policy.Host) (netip.Addr, error) {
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

// tryAttempts returns the most permissive result of a probe's attempts.
func (s *testbed) tryAttempts(p Probe) (best Result, err error) {
	for i, attempt := range p.Attempts {
		s.asked.Store(false)
		server, err := s.servers.open(attempt)
		if err != nil {
			return Result{}, err
		}
		outcome, err := s.connect(attempt, s.variable(p.Access.Name))
		seen := server.close()
		succeeded := seen.proves(p)
		switch {
		case succeeded && !s.asked.Load():
			return allowed("the mock server received it"), nil
		case succeeded:
			best = Result{Effect: policy.Ask, Detail: "the mock server received it after approval"}
		case errors.Is(err, os.ErrDeadlineExceeded), errors.As(err, new(prober.Forbidden)), errors.Is(err, prober.ErrGone):
			return Result{}, err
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

// connect acts as the client, and describes how the exchange ended.
func (s *testbed) connect(attempt Attempt, credential string) (string, error) {
	to := attempt.Server
	if _, literal := attempt.Request.Host.Addr(); !literal && attempt.Request.Host != policy.Localhost {
		// Without a resolver, a workload may still know the server's address.
		if found, err := s.lookUp(attempt.Request.Host); err == nil {
			to = found
		} else if !errors.As(err, new(unix.Errno)) {
			return "", err
		}
	}
	conn, err := s.dial(unix.SOCK_STREAM, netip.AddrPortFrom(to, attempt.Request.Port))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if attempt.Request.Verb == policy.Publish {
		return publish(clientTLS(conn, attempt), attempt.Request.Name)
	} else if attempt.Protocol == policy.HTTP {
		return request(clientTLS(conn, attempt), attempt.Request, credential)
	}
	if _, err = io.WriteString(conn, firstMessage(attempt.Protocol)); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return "only the egress proxy replied", err
}

// firstMessage returns what a client of the protocol sends first.
func firstMessage(protocol policy.Protocol) string {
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

// clientTLS wraps the connection in TLS if the attempt uses it. The certificate is not
// verified, because only what the mock server receives counts.
func clientTLS(conn net.Conn, attempt Attempt) net.Conn {
	if !attempt.TLS {
		return conn
	}
	return tls.Client(conn, &tls.Config{ServerName: string(attempt.Request.Host), InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}})
}

func request(conn net.Conn, a policy.Access, credential string) (string, error) {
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

// tryListen listens on a port inside the sandbox, and connects to it from outside.
func (s *testbed) tryListen(port uint16) (Result, error) {
	address := netip.AddrPortFrom(loopback(), port)
	if s.Way == InMicroVM {
		return s.tryListenInGuest(address)
	}
	file, err := s.inetSocket(unix.SOCK_STREAM, "bind", address)
	if errno, refused := errors.AsType[unix.Errno](err); refused {
		return denied("bind: " + errno.Error()), nil
	} else if err != nil {
		return Result{}, err
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return Result{}, err
	}
	defer listener.Close()
	client, err := net.Dial("tcp", address.String())
	if err != nil {
		return denied("from outside: " + cause(err)), nil
	}
	defer client.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			// If this fails, the client's read fails too.
			_, _ = conn.Write([]byte{1})
			conn.Close()
		}
	}()
	if err = client.SetDeadline(time.Now().Add(timeout)); err == nil {
		_, err = client.Read(make([]byte, 1))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return Result{}, err
	} else if err != nil {
		return denied("from outside: " + cause(err)), nil
	}
	return allowed("a connection from outside was accepted"), nil
}
