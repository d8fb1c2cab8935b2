//go:build linux

package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// tlsSetup is a TLS server on loopback, and a sandbox that may connect to it.
type tlsSetup struct {
	server *http.Server
	// inside is the command prefix that starts the sandbox. target is the arguments that
	// identify the server to a workload.
	inside, target []string
}

// newTLSSetup starts the server, and grants it by an egress rule with these extra attributes.
func (s *benchEnv) newTLSSetup(attributes string) (*tlsSetup, error) {
	identity, ca := netlab.ServerIdentity(), s.path("ca.pem")
	if err := os.WriteFile(ca, identity.RootPEM, 0o644); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	port := listener.Addr().(*net.TCPAddr).Port
	c, err := s.compile(s.row, s.generousPolicy()+fmt.Sprintf("egress \"server\" {\nhosts = [\"localhost\"]\nports = [%d]\n%s\n}", port, attributes))
	if err != nil {
		listener.Close()
		return nil, err
	}
	l := &tlsSetup{
		server: &http.Server{Handler: http.HandlerFunc(serve), ErrorLog: log.New(io.Discard, "", 0)},
		inside: []string{s.sbxc, "run", c.bundle, "--"},
		target: []string{fmt.Sprint("127.0.0.1:", port), string(identity.RootPEM)},
	}
	if attributes != "" {
		l.inside = []string{s.sbxc, "run", "--ca", ca, c.bundle, "--"}
	}
	// Serve returns only when the server is closed.
	go func() {
		_ = l.server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{identity.Certificate}}))
	}()
	return l, nil
}

func serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/bulk" {
		fmt.Fprintln(w, "ok")
		return
	}
	w.Header().Set("Content-Length", fmt.Sprint(bulkBytes))
	piece := make([]byte, 1<<20)
	for range bulkBytes / len(piece) {
		if _, err := w.Write(piece); err != nil {
			return
		}
	}
}

func (s *benchEnv) job(l *tlsSetup, name string) []string {
	return append([]string{s.self, workloadArg, name}, l.target...)
}

func throughput(s *benchEnv) error {
	l, err := s.newTLSSetup("")
	if err != nil {
		return err
	}
	defer l.server.Close()
	srt, err := s.sandboxRuntime("127.0.0.1")
	if err != nil {
		return err
	}
	job := s.job(l, "download")
	got, err := s.interleave(9, s.reported(s.workspace, l.inside, job), s.reported(s.workspace, job), s.reported(s.workspace, srt, job))
	if err != nil {
		return err
	}
	s.ratio("TLS passed through / direct", "MB/s", got[0], got[1], atLeast(0.7))
	s.ratio("TLS passed through / sandbox-runtime", "MB/s", got[0], got[2], atLeast(1))
	return nil
}

func (s *benchEnv) latency(measure, attributes, name string, g goal) error {
	l, err := s.newTLSSetup(attributes)
	if err != nil {
		return err
	}
	defer l.server.Close()
	job := s.job(l, name)
	got, err := s.interleave(9, s.reported(s.workspace, l.inside, job), s.reported(s.workspace, job))
	if err != nil {
		return err
	}
	s.added(measure+", proxy - direct", got[0], got[1], g)
	return nil
}

func newConnection(s *benchEnv) error {
	return s.latency("new TLS connection", "", "connect", atMost(1))
}

func inspectedRequest(s *benchEnv) error {
	return s.latency("inspected request", "methods = [\"GET\"]\npaths = [\"/v1/**\"]", "request", atMost(0.3))
}
