// Package network is the supervisor's side of a session's network. It starts the egress
// proxy, and gives the sandbox the certificates and variables that the proxy needs.
package network

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// Network is the egress proxy of one session. It is nil for a policy without egress,
// published ports or secrets, and every method but Serve accepts nil.
type Network struct {
	bundle *bundle.Bundle
	proxy  *proxy.Proxy
}

// Request describes the network to set up.
type Request struct {
	Bundle *bundle.Bundle
	Plan   *resolve.Plan
	// Image is the unpacked image that replaces the system base, if there is one.
	Image string
	// Hosts replaces the lookup of these names.
	Hosts map[string][]netip.Addr
	// Warn reports what the sandbox will lack.
	Warn func(string)
	// Proxy has the caller's settings and callbacks. New fills in the rest.
	Proxy proxy.Config
}

// New creates the proxy, and adds the certificates that the sandbox must trust to the plan.
func New(ctx context.Context, r Request) (_ *Network, err error) {
	p, config := r.Bundle.Manifest.Policy, r.Proxy
	if plan := r.Bundle.Network; plan.Ruleset == nil && len(plan.Listen) == 0 && len(p.Secrets) == 0 {
		return nil, nil
	}
	for _, rule := range p.Egress {
		if !proxy.Supports(rule.Protocol) {
			return nil, fmt.Errorf("this runner cannot enforce protocol = %q (%s); upgrade sbxc, or remove the rule", rule.Protocol, rule.Origin)
		}
	}
	config.Decider, config.Layout, config.Plan, config.Trust = r.Plan.Decider, r.Plan.Layout, r.Bundle.Network, trustPaths(r.Plan.Tree, r.Image)
	if config.Resolve, err = parseHosts(r.Hosts); err != nil {
		return nil, err
	}
	n := &Network{bundle: r.Bundle}
	if n.proxy, err = proxy.New(ctx, config); err != nil {
		return nil, err
	}
	if err := addCertificates(r.Plan, n.proxy.Files, config.Trust.Dir); err != nil {
		n.Close()
		return nil, err
	}
	addBrowserPolicies(r.Plan, config.Trust, n.proxy.Files, r.Warn)
	return n, nil
}

func parseHosts(hosts map[string][]netip.Addr) (map[policy.Host][]netip.Addr, error) {
	parsed := map[policy.Host][]netip.Addr{}
	for name, addresses := range hosts {
		host, err := policy.ParseHost(name)
		if err != nil {
			return nil, fmt.Errorf("cannot replace the lookup of %q: %w", name, err)
		}
		if _, isAddress := host.Addr(); isAddress || len(addresses) == 0 || slices.Contains(addresses, netip.Addr{}) {
			return nil, fmt.Errorf("cannot replace the lookup of %q: it takes a name, and one address or more", name)
		}
		parsed[host] = append(parsed[host], addresses...)
	}
	return parsed, nil
}

func addCertificates(plan *resolve.Plan, files map[string][]byte, dir string) error {
	if len(files) > 0 && dir == "" {
		return errors.New("the sandbox has no place for the certificates that it must trust; leave /run, /dev or /tmp out of its grants and its state")
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !plan.AddFile(name, files[name]) {
			return fmt.Errorf("cannot put the certificates that the sandbox must trust at %s, since a grant hides that file", name)
		}
	}
	return nil
}

// Plan returns what init needs in order to redirect traffic to the proxy.
func (n *Network) Plan() *bundle.Network {
	if n == nil {
		return nil
	}
	return &n.bundle.Network
}

// DefaultEnv returns the variables that the policy's env.set may replace.
func (n *Network) DefaultEnv() map[string]string {
	if n == nil {
		return nil
	}
	return n.proxy.Env
}

// FixedEnv returns the variables that nothing may replace. fromPolicy has the variables
// that the policy sets or passes.
func (n *Network) FixedEnv(fromPolicy map[string]string) map[string]string {
	if n == nil {
		return nil
	}
	values := map[string]string{}
	if ours := n.proxy.Env[trust.JavaOptions]; ours != "" {
		// Java uses the last of two settings, so the policy's own still win.
		values[trust.JavaOptions] = strings.TrimSpace(ours + " " + fromPolicy[trust.JavaOptions])
	}
	for _, secret := range n.bundle.Manifest.Policy.Secrets {
		values[secret.Name] = n.proxy.Env[secret.Name]
	}
	return values
}

// Serve starts the proxy on the sockets that init opened in the sandbox's network namespace.
func (n *Network) Serve(descriptors protocol.Descriptors) error {
	var sockets []*os.File
	for _, fd := range descriptors.All(protocol.ProxySocket) {
		sockets = append(sockets, os.NewFile(uintptr(fd), "sandbox socket"))
	}
	return n.proxy.Serve(sockets)
}

// Published returns the host's address for a port of network.listen.
func (n *Network) Published(port uint16) (netip.AddrPort, bool) {
	if n == nil {
		return netip.AddrPort{}, false
	}
	return n.proxy.Published(port)
}

// Dial connects to a port of network.listen. The policy must have that port.
func (n *Network) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	return n.proxy.DialPublished(ctx, port)
}

// Drain waits until all that an ended workload sent has been delivered, or ctx ends.
func (n *Network) Drain(ctx context.Context) {
	if n != nil {
		n.proxy.Drain(ctx)
	}
}

// Close ends every connection.
func (n *Network) Close() {
	if n != nil {
		n.proxy.Close()
	}
}

// Traffic returns the bytes that the proxy has carried.
func (n *Network) Traffic() (upload, download int64) {
	if n == nil {
		return 0, 0
	}
	return n.proxy.Traffic()
}
