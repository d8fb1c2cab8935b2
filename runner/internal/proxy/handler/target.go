package handler

import (
	"encoding/base64"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/sbxc/sbxc/policy"
)

// Target is a route whose host name has been resolved.
type Target struct {
	// Route is narrowed to the rules that grant the addresses, and may be a denial.
	Route     policy.Route
	Addresses []netip.Addr
	// UpstreamProxy is the host's HTTP_PROXY or HTTPS_PROXY, or nil for a direct connection.
	// If it is set, Addresses may be empty.
	UpstreamProxy *url.URL
	// Tunnel is set if the upstream proxy gets a CONNECT, and not the requests themselves.
	Tunnel bool
}

// HostPort returns the target as HOST:PORT.
func (t *Target) HostPort() string {
	return net.JoinHostPort(string(t.Route.Host), strconv.Itoa(int(t.Route.Port)))
}

// OnLoopback reports whether traffic to the target stays on this machine.
func (t *Target) OnLoopback() bool {
	return t.UpstreamProxy == nil && !slices.ContainsFunc(t.Addresses, func(a netip.Addr) bool { return !a.IsLoopback() })
}

// RequestsGoToProxy reports whether HTTP requests are addressed to the upstream proxy.
func (t *Target) RequestsGoToProxy() bool { return t.UpstreamProxy != nil && !t.Tunnel }

// ProxyAuthorization returns the value of the Proxy-Authorization header for the upstream
// proxy, or "" if it needs none.
func (t *Target) ProxyAuthorization() string {
	if t.UpstreamProxy == nil || t.UpstreamProxy.User == nil {
		return ""
	}
	user := t.UpstreamProxy.User
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
