package netns

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// NullResolver takes the stub resolver's place in a namespace without egress. It answers that no name
// exists, and reports the names.
type NullResolver struct {
	report func(name policy.Host, fromPort uint16)
	// mu is held while a socket's queue is read.
	mu      sync.Mutex
	sockets []syscall.RawConn
}

// StartNullResolver serves until the process exits. report gets one call at a time, with "" for a name
// that no policy could grant.
func StartNullResolver(report func(name policy.Host, fromPort uint16)) (*NullResolver, error) {
	r := &NullResolver{report: report}
	for _, at := range []netip.AddrPort{resolverAddress(), defaultResolverAddress()} {
		socket, err := pollableSocket(at)
		if err != nil {
			return nil, fmt.Errorf("listen on %s: %w", at, err)
		}
		r.sockets = append(r.sockets, socket)
		go socket.Read(func(fd uintptr) (done bool) { //nolint:errcheck // the socket is never closed
			r.answerQueued(fd)
			return false
		})
	}
	return r, nil
}

// pollableSocket returns a UDP socket on which a goroutine can wait without a thread of its own.
func pollableSocket(at netip.AddrPort) (syscall.RawConn, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "resolver").SyscallConn()
}

// Flush reports the queries whose senders did not wait for an answer. It returns once no more are
// queued, so the workload should be gone. The receiver may be nil.
func (r *NullResolver) Flush() {
	if r != nil {
		for _, socket := range r.sockets {
			_ = socket.Control(r.answerQueued) // the socket is never closed
		}
	}
}

func (r *NullResolver) answerQueued(fd uintptr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The header and the first question always fit.
	var query [512]byte
	for {
		n, from, err := unix.Recvfrom(int(fd), query[:], 0)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return
		}
		client, ok := from.(*unix.SockaddrInet4)
		if !ok {
			continue
		}
		if reply := r.answer(query[:n], uint16(client.Port)); reply != nil {
			// A client that has gone needs no answer.
			_ = unix.Sendto(int(fd), reply, 0, from)
		}
	}
}

// answer replies with NXDOMAIN, the only failure after which musl does not wait for another server.
func (r *NullResolver) answer(query []byte, fromPort uint16) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	if host, _ := policy.ParseHost(question.Name.String()); !isOwnName(string(host)) {
		r.report(host, fromPort)
	}
	reply, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}, Header: dnsmessage.Header{
		ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true, RCode: dnsmessage.RCodeNameError,
	}}).Pack()
	return reply
}

// isOwnName reports whether a lookup is about the sandbox itself, by name or by a loopback address.
func isOwnName(name string) bool {
	return name == protocol.Hostname || strings.HasSuffix("."+name, ".localhost") || strings.HasSuffix(name, ".127.in-addr.arpa")
}
