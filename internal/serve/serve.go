//go:build linux

// Package serve is sbxc serve: an HTTP server that speaks E2B's API, and keeps its tenants apart.
//
// E2B has two APIs, and both are served on one address. The platform API creates and lists sandboxes, and takes a
// tenant's token. The sandbox API runs commands and moves files, and takes the token of one sandbox.
package serve

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/serve/fleet"
	"github.com/sbxc/sbxc/internal/serve/replicas"
	"github.com/sbxc/sbxc/internal/serve/templates"
	"github.com/sbxc/sbxc/internal/serve/tokens"
)

// Config holds the flags of sbxc serve.
type Config struct {
	Listen, Policies, Tokens, Workspaces string
	TLSCert, TLSKey                      string
	// BehindProxy says that a proxy ends TLS.
	BehindProxy bool
	// TenantSandboxes and TenantRequests bound what each tenant has open at once.
	TenantSandboxes, TenantRequests int
	// Drain is how long open requests may take after the first signal.
	Drain    time.Duration
	Rules    templates.Rules
	Replicas replicas.Config
	// Launch applies to every template.
	Launch launch.Request
	Log    *slog.Logger
}

// Run serves until a signal arrives, and then drains. A second signal cuts the drain short.
func Run(ctx context.Context, c Config, signals <-chan os.Signal) error {
	if c.TenantSandboxes < 1 || c.TenantRequests < 1 {
		return errors.New("--tenant-sandboxes and --tenant-requests must be at least 1")
	}
	table, err := tokens.Load(c.Tokens)
	if err != nil {
		return err
	}
	peers, err := c.Replicas.Open(c.BehindProxy, c.Log)
	if err != nil {
		return err
	}
	listener, scheme, err := c.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	workspaces, err := fleet.OpenWorkspaces(c.Workspaces)
	if err != nil {
		return err
	}
	defer workspaces.Close()
	all, err := c.loadTemplates(workspaces)
	if err != nil {
		return err
	}
	s := &server{
		tokens: table, templates: all, key: []byte(rand.Text()), meter: newMeter(c.TenantRequests), connections: newConnections(), behindProxy: c.BehindProxy,
		fleet: &fleet.Fleet{Workspaces: workspaces, Rules: c.Rules, PerTenant: c.TenantSandboxes, Log: c.Log},
	}
	if peers != nil {
		s.replicas, s.key, workspaces.IDSuffix = peers, peers.Key, strconv.Itoa(peers.Ordinal)
	}
	s.addRoutes()
	s.selfCheck(ctx)

	web := &http.Server{
		Handler: s, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn), Protocols: new(http.Protocols),
		ConnContext: s.connections.accept, ConnState: s.connections.changed,
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	c.Log.Info("listening", "url", scheme+"://"+listener.Addr().String())
	select {
	case err = <-failed:
	case <-signals:
		// A client that has to connect again reaches a replica that is not draining.
		web.SetKeepAlivesEnabled(peers == nil)
		s.drain(c.Drain, signals)
	}
	s.fleet.Close()
	// The streams of the killed commands still have their last events to send.
	last, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if web.Shutdown(last) != nil {
		web.Close()
	}
	return err
}

func (c Config) listen() (_ net.Listener, scheme string, err error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("--listen takes HOST:PORT, as in 127.0.0.1:8080: %w", err)
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return nil, "", errors.New("--tls-cert and --tls-key go together; give both")
	case !address.IP.IsLoopback() && c.TLSCert == "" && !c.BehindProxy:
		return nil, "", fmt.Errorf("%s is not a loopback address, so tokens would cross the network unencrypted; give --tls-cert and --tls-key, or --behind-proxy if a proxy ends TLS", c.Listen)
	case c.TLSCert == "":
		listener, err := net.Listen("tcp", address.String())
		return listener, "http", err
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	listener, err := tls.Listen("tcp", address.String(), &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}})
	return listener, "https", err
}

// loadTemplates checks the templates against a workspace like those that their sandboxes get.
func (c Config) loadTemplates(workspaces *fleet.Workspaces) (all []templates.Template, err error) {
	request := c.Launch
	if _, request.Options.Workspace, err = workspaces.Create(); err != nil {
		return nil, fmt.Errorf("cannot make a workspace: %w", err)
	}
	request.Options.Deny = slices.DeleteFunc([]string{c.Tokens, c.TLSKey, c.Replicas.KeyFile}, func(name string) bool { return name == "" })
	all, err = templates.Load(c.Policies, request, c.Rules, c.Log)
	return all, errors.Join(err, workspaces.Remove(request.Options.Workspace))
}

// selfCheck starts and ends one sandbox. That shows at once whether this machine can, and removes the empty cgroups of a killed server.
func (s *server) selfCheck(ctx context.Context) {
	first := s.templates[slices.IndexFunc(s.templates, func(t templates.Template) bool { return t.Launcher != nil })]
	if sandbox, err := s.fleet.Create(ctx, fleet.Spec{Tenant: tokens.Operator, Template: first, Timeout: time.Minute}); err != nil {
		s.fleet.Log.Error("a trial sandbox did not start", "template", first.Name, "error", err)
	} else {
		sandbox.Kill()
	}
}

// drain refuses new sandboxes, and waits for the open requests.
func (s *server) drain(patience time.Duration, signals <-chan os.Signal) {
	s.fleet.Drain()
	s.fleet.Log.Info("draining")
	for deadline := time.Now().Add(patience); s.meter.busy() && time.Now().Before(deadline); {
		select {
		case <-signals:
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}
