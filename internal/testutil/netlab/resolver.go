package netlab

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// Resolver is the name server of a host that [EachUser] made.
type Resolver struct {
	mu        sync.Mutex
	addresses map[string]netip.Addr
	asked     []string
}

// NewResolver starts the server, and points the simulated host's resolv.conf at it.
func NewResolver(b *lab.Box) *Resolver {
	b.T.Helper()
	if os.Getenv(insideVariable) == "" {
		b.T.Fatal("this would change the machine's own mounts; use netlab.EachUser")
	}
	conn, err := net.ListenPacket("udp", "127.0.0.1:53")
	lab.Check(b.T, err)
	b.T.Cleanup(func() { conn.Close() })
	lab.Check(b.T, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	settings := b.Write(filepath.Join(b.Base, "resolv.conf"), "nameserver 127.0.0.1\n")
	lab.Check(b.T, unix.Mount(settings, "/etc/resolv.conf", "", unix.MS_BIND, ""))
	r := &Resolver{addresses: map[string]netip.Addr{}}
	go func() {
		for query := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(r.answer(query[:n]), from)
		}
	}()
	return r
}

// Set makes a name resolve to one address.
func (r *Resolver) Set(name, address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addresses[name] = netip.MustParseAddr(address)
}

// Asked lists the names that have been looked up, sorted and without duplicates.
func (r *Resolver) Asked() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(r.asked)))
}

func (r *Resolver) answer(query []byte) []byte {
	var message dnsmessage.Message
	if message.Unpack(query) != nil || len(message.Questions) != 1 {
		return nil
	}
	question := message.Questions[0]
	name := strings.TrimSuffix(question.Name.String(), ".")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked = append(r.asked, name)
	message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
	switch address := r.addresses[name]; {
	case !address.IsValid():
		message.RCode = dnsmessage.RCodeNameError
	case address.Is4() && question.Type == dnsmessage.TypeA:
		message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address.As4()}}}
	case address.Is6() && question.Type == dnsmessage.TypeAAAA:
		message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}}}
	}
	packed, _ := message.Pack()
	return packed
}
