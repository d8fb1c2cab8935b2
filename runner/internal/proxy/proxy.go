// Package proxy is the sandbox's only way to the network. It runs in the supervisor
// and takes the connections that the namespace's ruleset redirects to it. For each it
// recovers the destination, asks the policy, resolves the name once, checks the
// addresses, and dials one of those.
package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/proxy/dns"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// flushTime bounds how long Close waits to deliver what the workload sent last.
const flushTime = time.Second

// Proxy serves one sandbox.
type Proxy struct {
	// Files holds what the sandbox needs to read, by path. Env holds its variables:
	// the placeholders of secrets, and those that point at the files.
	Files map[string][]byte
	Env   map[string]string

	config    Config
	policy    *policy.Policy
	names     *dns.Table
	broker    *secrets.Broker
	authority *trust.Authority
	lookup    func(ctx context.Context, network, host string) ([]netip.Addr, error)
	proxyFor  func(*url.URL) (*url.URL, error)
	// upstreamTLS and web are made on first use, which launch does not wait for.
	upstreamTLS func() *tls.Config
	web         webServer

	backends backends

	slots            *slots
	upload, download *budget

	sockets   *netns.Sockets
	published []*net.TCPListener
	listeners []*net.TCPListener

	ctx    context.Context
	cancel context.CancelFunc
	closed sync.Once
	// accepting counts the accept loops, sending the connections that may still
	// hold data from the workload, and running every other goroutine.
	accepting, sending, running sync.WaitGroup
}

// New prepares a proxy before launch: it reads the secrets and takes the published
// ports, so that a run that lacks either is refused. The caller must close it.
func New(ctx context.Context, config Config) (*Proxy, error) {
	config.complete()
	p := config.Decider.Policy()
	g := &Proxy{
		Env: map[string]string{}, config: config, policy: p,
		lookup: net.DefaultResolver.LookupNetIP, proxyFor: hostProxy(config.Getenv),
		slots:    newSlots(p.Quota(policy.QuotaConnections)),
		upload:   newBudget(p, policy.QuotaUpload, config.QuotaReached),
		download: newBudget(p, policy.QuotaDownload, config.QuotaReached),
	}
	if set := config.Plan.Ruleset; set != nil {
		g.names = dns.NewTable(set.Names)
	}
	err := g.prepareTrust()
	if err == nil {
		g.broker, err = secrets.NewBroker(ctx, secrets.Source{Decider: config.Decider, Layout: config.Layout, Getenv: config.Getenv, Environ: config.Environ})
	}
	for _, secret := range p.Secrets {
		g.Env[secret.Name] = secrets.Placeholder(secret.Name)
	}
	if err == nil {
		err = g.prepareServices(ctx)
	}
	if err == nil {
		g.published, err = publish(config.Plan.Listen)
	}
	if err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return g, nil
}

func (g *Proxy) prepareTrust() (err error) {
	added := trust.Certificates(g.config.Roots)
	if len(added) == 0 && len(g.config.Roots) > 0 {
		return errors.New("the extra roots hold no certificate in PEM form")
	}
	roots := make([]*x509.Certificate, len(added))
	for i, der := range added {
		if roots[i], err = x509.ParseCertificate(der); err != nil {
			return fmt.Errorf("extra root %d: %w", i+1, err)
		}
	}
	g.upstreamTLS = sync.OnceValue(func() *tls.Config {
		pool, err := x509.SystemCertPool()
		if err != nil {
			pool = x509.NewCertPool()
		}
		for _, root := range roots {
			pool.AddCert(root)
		}
		return &tls.Config{RootCAs: pool, ClientSessionCache: tls.NewLRUClientSessionCache(64)}
	})
	inspected := func(e policy.Egress) bool {
		return g.policy.Inspects(&e) || isService(e.Protocol) || g.config.DryRun && e.Protocol == policy.HTTP
	}
	if slices.ContainsFunc(g.policy.Egress, inspected) {
		if g.authority, err = trust.NewAuthority(); err != nil {
			return fmt.Errorf("make the run's certificate authority: %w", err)
		}
		added = append(added, g.authority.Root())
	}
	if len(added) > 0 {
		passesThrough := slices.ContainsFunc(g.policy.Egress, func(e policy.Egress) bool { return !inspected(e) })
		store := trust.NewStore(g.config.Trust, g.config.Getenv("SSL_CERT_FILE"), added, passesThrough)
		g.Files = store.Files
		maps.Copy(g.Env, store.Env)
	}
	return nil
}

// Serve takes over the files that [netns.Open] made in the sandbox, and serves them
// in the background.
func (g *Proxy) Serve(files []*os.File) (err error) {
	if g.sockets, err = netns.Receive(g.config.Plan, files); err != nil {
		return err
	}
	if g.names != nil {
		for _, queries := range g.sockets.Queries {
			g.running.Go(func() { g.names.ServePackets(queries) })
		}
		g.accept(g.sockets.QueryStreams, g.queryStreams())
	}
	for _, listener := range g.sockets.Granted {
		g.accept(listener, g.admit)
	}
	for _, listener := range g.sockets.Refused {
		g.accept(listener, g.refuse)
	}
	for _, listener := range g.published {
		g.accept(listener, g.visit)
	}
	return nil
}

// Close is for when the workload has ended. It records the last denials, gives data
// that is still on its way out a moment to leave, and then ends every connection.
func (g *Proxy) Close() {
	g.closed.Do(func() {
		for _, listener := range g.listeners {
			_ = listener.SetDeadline(time.Now()) // fails only once closed
		}
		deadline := time.AfterFunc(flushTime, g.cancel)
		g.accepting.Wait()
		g.sending.Wait()
		deadline.Stop()
		g.cancel()
		if g.sockets != nil {
			g.sockets.Close()
		}
		closeListeners(g.published)
		g.running.Wait()
		g.web.close()
	})
}

// Traffic returns the bytes that have left and entered the sandbox.
func (g *Proxy) Traffic() (uploaded, downloaded int64) { return g.upload.spent(), g.download.spent() }
