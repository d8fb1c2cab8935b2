// Package proxy is the egress proxy, the sandbox's only path to the network. It runs in the
// supervisor and accepts the connections that the namespace's nftables ruleset redirects to
// it. For each, it recovers the destination, asks the policy, resolves the name once, checks
// the addresses, and dials one of them. It also enforces the network quotas. The packages
// http, postgres, redis and nats handle the protocols, through [handler.Conn].
package proxy

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/proxy/dns"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	proxyhttp "github.com/sbxc/sbxc/runner/internal/proxy/http"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/postgres"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
	proxytls "github.com/sbxc/sbxc/runner/internal/proxy/tls"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// Proxy serves one sandbox.
type Proxy struct {
	// Files holds, by path, the files that the sandbox must be given. Env holds its variables:
	// the placeholders of secrets, and the variables that point at those files.
	Files map[string][]byte
	Env   map[string]string

	config        Config
	shared        handler.Shared
	names         *dns.Table
	upstreamProxy func(*url.URL) (*url.URL, error)

	// These handlers keep state across connections.
	http     proxyhttp.Handler
	postgres postgres.Handler

	slots            *slots
	upload, download *budget

	sockets   *netns.Sockets
	published []publishedPort
	listeners []*net.TCPListener

	ctx             context.Context
	cancel          context.CancelFunc
	flushed, closed sync.Once
	// open has a key for each connection that is being served.
	open sync.Map
	// accepting counts the accept loops, sending the connections that may still
	// hold data from the workload, and running every other goroutine.
	accepting, sending, running sync.WaitGroup
}

// New prepares a proxy before launch. It reads the secrets and binds the published ports, so
// that the run is refused if either fails. The caller must close the proxy.
func New(ctx context.Context, config Config) (*Proxy, error) {
	config.setDefaults()
	pol := config.Decider.Policy()
	p := &Proxy{
		Env: map[string]string{}, config: config, upstreamProxy: upstreamProxyFunc(config.Getenv),
		shared: handler.Shared{
			Decider: config.Decider, Policy: pol, DryRun: config.DryRun, Timeout: netio.ConnectTimeout{Policy: pol},
		},
		http:     proxyhttp.Handler{HoldTime: config.HoldTime},
		slots:    newSlots(pol.Quota(policy.QuotaConnections)),
		upload:   newBudget(pol, policy.QuotaUpload, config.QuotaReached),
		download: newBudget(pol, policy.QuotaDownload, config.QuotaReached),
	}
	if set := config.Plan.Ruleset; set != nil {
		p.names = dns.NewTable(set.Names)
	}
	err := p.prepareTLS()
	if err == nil {
		err = p.prepareSecrets(ctx)
	}
	if err == nil && !config.NoPorts {
		p.published, err = publish(config.Plan.Listen, config.FreePorts)
	}
	if err != nil {
		return nil, err
	}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return p, nil
}

// prepareTLS creates the run's certificate authority if any rule needs TLS to be terminated,
// and the files and variables that make the sandbox trust it and the extra roots.
func (p *Proxy) prepareTLS() (err error) {
	s := &p.shared
	if s.TLS, err = proxytls.NewClient(p.config.Roots, s.Timeout); err != nil {
		return err
	}
	added := slices.Clone(s.TLS.ExtraRoots)
	inspected := func(e policy.Egress) bool {
		return s.Policy.Inspects(&e) || service.IsProtocol(e.Protocol) || s.DryRun && e.Protocol == policy.HTTP
	}
	if slices.ContainsFunc(s.Policy.Egress, inspected) {
		if s.Authority, err = trust.NewAuthority(); err != nil {
			return fmt.Errorf("create the run's certificate authority: %w", err)
		}
		added = append(added, s.Authority.Root())
	}
	if len(added) > 0 {
		passesThrough := slices.ContainsFunc(s.Policy.Egress, func(e policy.Egress) bool { return !inspected(e) })
		store := trust.NewStore(p.config.Trust, p.config.Getenv("SSL_CERT_FILE"), added, passesThrough)
		p.Files = store.Files
		maps.Copy(p.Env, store.Env)
	}
	return nil
}

// prepareSecrets reads every secret, and sets the variables that replace them in the sandbox.
func (p *Proxy) prepareSecrets(ctx context.Context) (err error) {
	source := secrets.Source{Decider: p.config.Decider, Layout: p.config.Layout, Getenv: p.config.Getenv, Environ: p.config.Environ}
	if p.shared.Broker, err = secrets.NewBroker(ctx, source); err != nil {
		return err
	}
	for _, secret := range p.shared.Policy.Secrets {
		p.Env[secret.Name] = secrets.Placeholder(secret.Name)
	}
	urls, err := service.Variables(ctx, &p.shared)
	maps.Copy(p.Env, urls)
	return err
}

// Serve takes ownership of the sockets that [netns.Open] created in the sandbox, and serves
// them in the background.
func (p *Proxy) Serve(files []*os.File) (err error) {
	if p.sockets, err = netns.Receive(p.config.Plan, files); err != nil {
		return err
	}
	if p.names != nil {
		for _, queries := range p.sockets.Queries {
			p.running.Go(func() { p.names.ServePackets(queries) })
		}
		p.accept(p.sockets.QueryStreams, p.dnsStreamServer())
	}
	for _, listener := range p.sockets.Granted {
		p.accept(listener, p.admit)
	}
	for _, listener := range p.sockets.Refused {
		p.accept(listener, p.refuse)
	}
	for _, listener := range p.published {
		p.accept(listener.TCPListener, func(client *net.TCPConn) { p.servePublished(client, listener.inside) })
	}
	return nil
}

// Close must be called after the workload has ended. It records the last denials, and closes
// every connection. An upload that neither [Proxy.Drain] nor [netio.FlushTimeout] has let finish
// is reset and reported.
func (p *Proxy) Close() {
	p.closed.Do(func() {
		p.flush()
		for _, c := range p.connections() {
			if c.holdsData() {
				c.AbandonUpload(errIncomplete)
			}
		}
		p.cancel()
		p.accepting.Wait()
		if p.sockets != nil {
			p.sockets.Close()
		}
		closeListeners(p.published)
		p.running.Wait()
		p.http.Close()
	})
}

// Traffic returns the bytes that have left and entered the sandbox.
func (p *Proxy) Traffic() (uploaded, downloaded int64) { return p.upload.used(), p.download.used() }
