package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// These are the capabilities that the network tests use. Without network_write, all TLS is
// inspected.
const (
	anyNetwork  = `capabilities = ["full_network", "full_file", "spawn_process"]` + "\n"
	readNetwork = `capabilities = ["network_read", "full_file", "spawn_process"]` + "\n"
)

// online runs a shell script under a policy, with flags of run.
func online(b *lab.Box, body string, flags []string, script string, values ...any) lab.Outcome {
	b.T.Helper()
	return b.Finish(b.Sandboxed(body, flags, "sh", "-ec", fmt.Sprintf(script, values...)))
}

// These addresses are added to a test's own network namespace. The public ones are from the
// ranges reserved for documentation.
const (
	publicAddress  = "203.0.113.10"
	publicAddress6 = "2001:db8::10"
	privateAddress = "10.1.2.3"
	linkAddress    = "169.254.77.7"
)

// mockInternet is a web server on ports 80 and 443 of each of those addresses, which responds
// with the host and the path. The names resolve to the public address.
type mockInternet struct {
	*netlab.Resolver
	box *lab.Box
}

func newMockInternet(b *lab.Box, names ...string) mockInternet {
	netlab.AddAddresses(b.T, publicAddress, publicAddress6, privateAddress, linkAddress)
	answer := func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.Host+r.RequestURI) }
	netlab.ServeAt(b.T, 80, netlab.Plain, answer)
	netlab.ServeAt(b.T, 443, netlab.TLS, answer)
	n := mockInternet{netlab.NewResolver(b), b}
	for _, name := range names {
		n.Set(name, publicAddress)
	}
	return n
}

func (n mockInternet) curl(body string, args ...string) lab.Outcome {
	n.box.T.Helper()
	return n.box.Finish(n.box.Sandboxed(body, []string{"--ca", netlab.RootFile(n.box)}, append([]string{"curl", "-sS", "--fail-with-body"}, args...)...))
}

// webRule grants the usual ports of some hosts.
func webRule(hosts string, attributes ...string) string {
	return fmt.Sprintf("egress \"web\" {\nhosts = [%s]\nports = [80, 443]\n%s\n}\n", hosts, strings.Join(attributes, "\n"))
}

func TestCurlReachesAGrantedHostAndNoOther(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		n := newMockInternet(b, "api.example.com", "example.org")
		for _, capabilities := range []string{anyNetwork, readNetwork} {
			body := capabilities + `egress "api" { hosts = ["api.example.com"] }`
			n.curl(body, "https://api.example.com/x").Prints("api.example.com/x\n").Quiet()
			n.curl(body, "https://example.org/").Fails().Says("sbxc: denied: connect example.org:443 (no egress rule grants example.org)\n")
		}
		body := anyNetwork + `egress "api" { hosts = ["api.example.com"] }`
		n.curl(body, "http://api.example.com/").Fails().Says("denied: connect api.example.com:80")
		n.curl(body, "--resolve", "api.example.com:443:"+publicAddress, "https://api.example.com/").Fails().Says("denied: connect " + publicAddress + ":443")
		n.curl(body, "http://["+publicAddress6+"]/").Fails().Says("denied: connect [" + publicAddress6 + "]:80")
		n.curl(anyNetwork, "https://api.example.com/").Fails().Says("the policy has no egress rule")
	})
}

func TestNamesMatchInTheirCanonicalForm(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		n := newMockInternet(b, "api.example.com", "xn--bcher-kva.example.com")
		for _, capabilities := range []string{anyNetwork, readNetwork} {
			n.curl(capabilities+webRule(`"api.example.com"`), "https://API.Example.com./x").Exits(0).Shows("/x")
			n.curl(capabilities+webRule(`"Bücher.example.com."`), "https://bücher.example.com/x").Prints("xn--bcher-kva.example.com/x\n")
		}
	})
}

func TestWildcardMatchesOnlyNamesBeneath(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		n, body := newMockInternet(b, "example.com", "badexample.com", "a.b.example.com"), anyNetwork+webRule(`"*.example.com"`)
		n.curl(body, "http://a.b.example.com/").Prints("a.b.example.com/\n")
		for _, host := range []string{"example.com", "badexample.com"} {
			n.curl(body, "http://"+host).Fails().Says("denied: connect " + host + ":80")
		}
	})
}

func TestLookupsNeverLeaveTheSandbox(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		n := newMockInternet(b, "api.example.com", "data.attacker.example")
		online(b, anyNetwork+webRule(`"api.example.com"`), nil,
			"getent hosts data.attacker.example; curl -s http://data.attacker.example || curl -s http://api.example.com").
			Exits(0).Shows("28.147.0.1").Shows("api.example.com/")
		if asked := n.Asked(); !slices.Equal(asked, []string{"api.example.com"}) {
			t.Errorf("the host's resolver was asked for %q", asked)
		}
		online(b, anyNetwork+webRule(`"*"`), nil,
			`python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("%s", 53))'`, publicAddress).Fails().Says("not permitted")
	})
}

func TestGrantedNameLooksPublicToItsClient(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		online(b, anyNetwork+webRule(`"api.example.com"`), nil, `python3 -c 'import ipaddress, socket
a = ipaddress.ip_address(socket.gethostbyname("api.example.com"))
print(a.is_global, a.is_private or a.is_reserved or a.is_multicast or a.is_link_local)'`).Prints("True False\n")
	})
}

func TestGrantedNameMayNotResolveToAPrivateAddress(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		n := newMockInternet(b)
		for _, address := range []string{privateAddress, "::ffff:" + privateAddress, "127.0.0.1", "::1"} {
			n.Set("api.example.com", address)
			n.curl(anyNetwork+webRule(`"api.example.com"`), "https://api.example.com/").Fails().Says("denied: connect api.example.com:443").Says("private = true")
			n.curl(anyNetwork+webRule(`"api.example.com"`, "private = true"), "https://api.example.com/").Prints("api.example.com/\n")
		}
		n.Set("api.example.com", linkAddress)
		n.curl(anyNetwork+webRule(`"api.example.com"`, "private = true"), "http://api.example.com/").Fails().Says("denied").Says(linkAddress)
		for _, address := range []string{privateAddress, linkAddress} {
			n.curl(anyNetwork+webRule(`"*"`), "http://"+address).Fails().Says("denied: connect " + address + ":80")
			n.curl(anyNetwork+webRule(`"`+address+`"`), "http://"+address).Prints(address + "/\n")
		}
	})
}

func TestNameThatTurnsPrivateLaterIsDenied(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		n := newMockInternet(b, "api.example.com")
		netlab.ServeAt(t, 8080, netlab.Plain, func(w http.ResponseWriter, _ *http.Request) {
			n.Set("api.example.com", privateAddress)
			fmt.Fprintln(w, "reached")
		})
		online(b, anyNetwork+"egress \"api\" {\nhosts = [\"api.example.com\"]\nports = [8080]\n}", nil, "curl -s %s; curl -s %[1]s", "http://api.example.com:8080").
			Shows("reached\nsbxc: denied: GET http://api.example.com:8080/").Says(privateAddress)
	})
}

func TestBlocklistOverridesEveryGrant(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		n, body := newMockInternet(b, "api.example.com", "evil.example.com"), anyNetwork+webRule(`"*"`)
		n.curl(body, "https://evil.example.com/").Prints("evil.example.com/\n")
		byName, byRange := body+`network { deny = ["evil.example.com"] }`, body+`network { deny = ["203.0.113.0/24"] }`
		n.curl(byName, "https://api.example.com/").Prints("api.example.com/\n")
		n.curl(byName, "https://evil.example.com/").Fails().Says("network.deny")
		n.curl(byRange, "https://api.example.com/").Fails().Says("network.deny")
		n.curl(byRange, "http://"+publicAddress).Fails().Says("network.deny")
	})
}

func TestOverlappingRangesLoad(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		n := newMockInternet(b)
		body := anyNetwork + webRule(`"203.0.113.0/24", "203.0.113.8/29", "203.0.113.10", "2001:db8::/32", "2001:db8::/64"`)
		n.curl(body, "http://"+publicAddress, "http://["+publicAddress6+"]").Prints(publicAddress + "/\n[" + publicAddress6 + "]/\n")
	})
}

func TestDomainFrontingIsDenied(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		n := newMockInternet(b, "api.example.com", "example.org")
		inspected := readNetwork + webRule(`"api.example.com"`)
		for _, version := range []string{"--http1.1", "--http2"} {
			n.curl(inspected, version, "-H", "Host: example.org", "https://api.example.com/").Fails().Shows(`the request names the host "example.org"`)
		}
		for _, body := range []string{inspected, anyNetwork + webRule(`"api.example.com"`)} {
			n.curl(body, "--connect-to", "::api.example.com", "-H", "Host: api.example.com", "https://example.org/").Fails().Says(`the TLS server name is "example.org"`)
		}
	})
}

func TestUpstreamProxyIsUsed(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		n := newMockInternet(b, "api.example.com", "near.example.com")
		tunnels := make(chan string, 8)
		netlab.ServeAt(t, 3128, netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
			tunnels <- r.Method + " " + r.Host
			tunnelTo(w, publicAddress+":443")
		})
		b.Env = append(b.Env, "HTTPS_PROXY=http://"+privateAddress+":3128", "NO_PROXY=near.example.com")
		for _, capabilities := range []string{anyNetwork, readNetwork} {
			body := capabilities + webRule(`"*.example.com"`)
			n.curl(body, "https://near.example.com/", "https://api.example.com/").Prints("near.example.com/\napi.example.com/\n")
			if len(tunnels) != 1 || <-tunnels != "CONNECT api.example.com:443" {
				t.Error("the upstream proxy did not get exactly one request")
			}
			b.Run(body, "env").Exits(0).Hides("PROXY")
		}
	})
}
