//go:build linux

package exports

import (
	"net"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
)

// twoHosts is a script that runs as root of new namespaces. It serves every address, and
// is joined by a veth pair to a second namespace that has the ruleset. For each endpoint
// it prints whether a connection opens without the ruleset, and with it.
const twoHosts = `
import ctypes, os, socket, subprocess, sys
ip, nft, ruleset, *places = sys.argv[1:]
places = [(p.rsplit(":", 1)[0].strip("[]"), int(p.rsplit(":", 1)[1])) for p in places]
libc = ctypes.CDLL(None, use_errno=True)
def here(): return os.open("/proc/self/ns/net", os.O_RDONLY)
def enter(ns): assert libc.setns(ns, 0) == 0
def configure(*lines): subprocess.run([ip, "-batch", "-"], input="\n".join(lines), text=True, check=True)
def serve(port): return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=256)
def opens(place):
    try: socket.create_connection(place, 20).close()
    except ConnectionRefusedError: return False
    return True
outside = here()
assert libc.unshare(0x40000000) == 0
inside = here()
configure("link set lo up", f"link add in0 type veth peer name out0 netns /proc/{os.getpid()}/fd/{outside}", "link set in0 up",
    "addr add 192.0.2.2/24 dev in0", "addr add 2001:db8:f::2/64 dev in0 nodad")
servers = [serve(3000), serve(3001)]
enter(outside)
configure("link set lo up", "link set out0 up", "addr add 192.0.2.1/24 dev out0", "addr add 2001:db8:f::1/64 dev out0 nodad",
    *[f"addr replace {host} dev lo" for host, _ in places])
servers += [serve(port) for port in {port for _, port in places}]
enter(inside)
configure("route add default via 192.0.2.1", "route add default via 2001:db8:f::1")
before = [opens(place) for place in places]
for _ in range(2): subprocess.run([nft, "-f", ruleset], check=True)
configure("neigh flush all")
for place, was in zip(places, before): print(was, opens(place))
try: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", places[0]); print("udp")
except PermissionError: pass
print("loopback", opens(("127.0.0.1", 3001)))
enter(outside)
print("inbound", opens(("192.0.2.2", 3000)), opens(("192.0.2.2", 3001)))
`

func traffic(b *lab.Box, e exported, endpoints []string) lab.Outcome {
	b.T.Helper()
	args := []string{"-c", twoHosts, lab.Program(b.T, "ip"), lab.Program(b.T, "nft"), e.path("ruleset.nft")}
	cmd := b.Command("/usr/bin/python3", append(args, endpoints...)...)
	netlab.Isolate(cmd)
	return b.Finish(cmd)
}

func TestNftablesPassesWhatDecideAllows(t *testing.T) {
	b := ownBox(t)
	body := allCapabilities + `egress ` + hcl("a\" accept; # "+oddName) + ` {
			hosts    = ["203.0.113.0/24", "2001:db8:1::/48", "10.1.0.0/16"]
			ports    = [443, "8000-8002"]
			protocol = "tcp"
		}
		egress "public" {
			hosts    = ["*"]
			ports    = [80]
			protocol = "tcp"
		}
		network {
			deny   = ["203.0.113.128/25", "2001:db8:1:1::/64"]
			listen = [3000]
		}`
	decider := netlab.Policy(t, body).Decider(policy.AssumedLayout())
	var endpoints []string
	var want strings.Builder
	for _, host := range []string{"203.0.113.7", "203.0.113.200", "198.51.100.1", "10.1.2.3", "10.2.0.1", "169.254.169.254", "2001:db8:1::1", "2001:db8:1:1::1", "2001:db8:2::1", "fd00::1"} {
		for _, port := range []string{"80", "443", "8002", "8003"} {
			endpoints = append(endpoints, net.JoinHostPort(host, port))
			access, err := policy.ParseAccess("connect " + net.JoinHostPort(host, port))
			lab.Check(t, err)
			if decider.Decide(access).Effect == policy.Allow {
				want.WriteString("True True\n")
			} else {
				want.WriteString("True False\n")
			}
		}
	}
	if allowed := strings.Count(want.String(), "True True"); allowed < 5 || allowed > 20 {
		t.Fatalf("%d of the endpoints are allowed, which tests too little", allowed)
	}
	traffic(b, exportOf(b, "nftables", body), endpoints).Prints(want.String() + "loopback True\ninbound True False\n")
}

func TestNftablesOpensAPortForAName(t *testing.T) {
	b := ownBox(t)
	e := exportOf(b, "nftables", allCapabilities+`egress "api" { hosts = ["api.example.com"] }`)
	traffic(b, e, []string{"198.51.100.1:443", "198.51.100.1:80", "10.0.0.1:443", "10.0.0.1:53"}).
		Prints("True True\nTrue False\nTrue False\nTrue True\nloopback True\ninbound False False\n")
	e.listsGap("connect any.example:443")
	e.listsGap("connect 10.0.0.1:53")
}
