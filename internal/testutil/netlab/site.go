package netlab

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// Site is a web server on the host's loopback, which a sandbox reaches by name.
type Site struct {
	Host string
	Port uint16
	// URL has no path, not even a slash.
	URL string
	// Flags are the flags of "sbxc run" that resolve the name to the server and trust its
	// certificate.
	Flags []string

	mu   sync.Mutex
	seen []string
}

// NewSite serves a host that [ServerIdentity] is valid for, until the box's test ends. A
// nil handler responds with the method and the path: "GET /x\n".
func NewSite(b *lab.Box, host string, wire Wire, handler http.HandlerFunc) *Site {
	b.T.Helper()
	s := &Site{Host: host, Flags: []string{"--resolve", host + "=127.0.0.1"}}
	s.Port = Serve(b.T, "127.0.0.1", wire, func(w http.ResponseWriter, r *http.Request) {
		line := r.Method + " " + r.RequestURI
		s.mu.Lock()
		s.seen = append(s.seen, line)
		s.mu.Unlock()
		if handler == nil {
			// Over HTTP/2, curl drops a response that arrives before the end of the request.
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprintln(w, line)
		} else {
			handler(w, r)
		}
	})
	s.URL = fmt.Sprintf("http://%s:%d", host, s.Port)
	if wire != Plain {
		s.URL = fmt.Sprintf("https://%s:%d", host, s.Port)
		s.Flags = append(s.Flags, "--ca", RootFile(b))
	}
	return s
}

// RootFile returns a file that contains the root certificate of [ServerIdentity], outside
// the box's home.
func RootFile(b *lab.Box) string {
	b.T.Helper()
	return b.Write(filepath.Join(b.Base, "root.pem"), string(ServerIdentity().RootPEM))
}

// Egress returns a block that grants the site, with more attributes, one on each line.
func (s *Site) Egress(name, attributes string) string {
	return fmt.Sprintf("egress %q {\nhosts = [%q]\nports = [%d]\nprivate = true\n%s\n}\n", name, s.Host, s.Port, attributes)
}

// Seen lists the requests that have arrived, as "GET /x?y".
func (s *Site) Seen() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}
