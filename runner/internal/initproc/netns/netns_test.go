package netns_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/targets/nftables"
)

const childVariable = "SBXC_TEST_NETNS_CHILD"

// inFreshNamespace runs the calling test again in a new network namespace, and
// reports true there, with the loopback up.
func inFreshNamespace(t *testing.T) bool {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		check(t, netns.LoopbackUp())
		return true
	}
	t.Parallel()
	command := exec.Command("/proc/self/exe", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$", "-test.v")
	command.Env = append(os.Environ(), childVariable+"=1")
	netlab.Isolate(command)
	if output, err := command.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, plan bundle.Network) *netns.Sockets {
	t.Helper()
	files, err := netns.Open(plan)
	check(t, err)
	sockets, err := netns.Receive(plan, files)
	check(t, err)
	t.Cleanup(sockets.Close)
	return sockets
}

const mixed = `
	capabilities = ["full_network"]
	egress "names" { hosts = ["api.example.com"] }
	egress "ranges" {
		hosts    = ["203.0.113.0/25", "203.0.113.64/26", "198.51.100.7", "2001:db8::/32"]
		ports    = [22, "8000-8100", "65000-65535"]
		protocol = "tcp"
	}
	egress "host" {
		hosts = ["localhost"]
		ports = [5000]
	}
	network {
		deny   = ["203.0.113.9"]
		listen = [3000]
	}`

func TestNftLoadsTheSameRuleset(t *testing.T) {
	cases := map[string]func(*testing.T) *policy.Policy{
		"mixed": func(t *testing.T) *policy.Policy { return netlab.Policy(t, mixed) },
		"any": func(t *testing.T) *policy.Policy {
			return netlab.Policy(t, "capabilities = [\"full_network\"]\negress \"all\" { hosts = [\"*\"] }")
		},
		"hostile_name": func(t *testing.T) *policy.Policy {
			p := netlab.Policy(t, mixed)
			p.Egress[1].Name = "x\" accept\n} flush ruleset \\ $a é\x1b" + strings.Repeat("long", 60)
			return p
		},
		"large": func(t *testing.T) *policy.Policy {
			p := &policy.Policy{}
			for i := range 60 {
				p.Egress = append(p.Egress, policy.Egress{Name: fmt.Sprint(i), Ports: []policy.PortRange{{First: uint16(100 + i), Last: uint16(100 + i)}}})
			}
			for i := range 1500 {
				rule := &p.Egress[max(0, i-1440)]
				rule.Hosts = append(rule.Hosts, policy.HostRule{Pattern: policy.HostPattern(fmt.Sprintf("10.%d.%d.0/25", i/256, i%256))})
			}
			return p
		},
	}
	for name, load := range cases {
		t.Run(name, func(t *testing.T) {
			nft := lab.Program(t, "nft")
			if !inFreshNamespace(t) {
				return
			}
			plan := nftables.Compile(load(t))
			open(t, plan)
			loaded, err := exec.Command(nft, "list", "ruleset").CombinedOutput()
			check(t, err)
			command := exec.Command("sh", "-c", `"$0" -f - && "$0" list ruleset`, nft)
			command.Stdin = bytes.NewReader(nftables.Render(plan))
			command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
			parsed, err := command.CombinedOutput()
			if err != nil || !bytes.Equal(loaded, parsed) || !bytes.Contains(loaded, []byte("dnat ip to 240.0.0.1:1")) {
				t.Errorf("%v\nthe runner loads\n%.6000s\nnft -f loads\n%.6000s", err, loaded, parsed)
			}
		})
	}
}

func TestConnectionsAreSteered(t *testing.T) {
	if !inFreshNamespace(t) {
		return
	}
	sockets := open(t, nftables.Compile(netlab.Policy(t, mixed)))
	for address, granted := range map[string]bool{
		"28.147.0.1:443": true, "28.147.0.1:80": false, "203.0.113.100:8100": true, "203.0.113.100:8101": false,
		"203.0.113.128:22": false, "203.0.113.9:22": false, "198.51.100.7:65535": true, "[2001:db8::5]:22": true,
		"[2001:db9::5]:22": false, "127.0.0.1:5000": true, "[::1]:5000": true,
	} {
		to := netip.MustParseAddrPort(address)
		listeners := sockets.Refused
		if granted {
			listeners = sockets.Granted
		}
		listener := listeners[to.Addr().BitLen()/128]
		client, err := net.DialTimeout("tcp", address, 5*time.Second)
		check(t, err)
		check(t, listener.SetDeadline(time.Now().Add(5*time.Second)))
		conn, err := listener.AcceptTCP()
		check(t, err)
		if got, err := netns.Destination(conn); got != to {
			t.Errorf("%s arrived as %s, %v", to, got, err)
		}
		client.Close()
		conn.Close()
	}
	for _, address := range []string{"127.0.0.1:1", "127.0.0.1:5001", "127.0.0.2:5000", "[::1]:2"} {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("%s must stay inside, where nothing listens: %v", address, err)
		}
	}
	for _, address := range []string{"203.0.113.100:22", "[2001:db8::5]:53"} {
		conn, err := net.Dial("udp", address)
		check(t, err)
		if _, err := conn.Write([]byte("x")); err == nil {
			t.Errorf("UDP to %s was not refused", address)
		}
	}
}

func TestDialerConnectsInside(t *testing.T) {
	for name, c := range map[string]struct{ server, sysctl string }{
		"IPv4": {server: "127.0.0.1"}, "IPv6": {server: "::1"}, "IPv6_off": {"127.0.0.1", "/proc/sys/net/ipv6/conf/lo/disable_ipv6"},
	} {
		t.Run(name, func(t *testing.T) {
			if !inFreshNamespace(t) {
				return
			}
			if c.sysctl != "" {
				check(t, os.WriteFile(c.sysctl, []byte("1"), 0))
			}
			dialer := open(t, nftables.Compile(netlab.Policy(t, mixed))).Dialer
			listener, port := netlab.Listen(t, c.server)
			go func() {
				if conn, err := listener.Accept(); err == nil {
					fmt.Fprint(conn, "inside")
					conn.Close()
				}
			}()
			// This thread dials from another namespace, as the supervisor does.
			runtime.LockOSThread()
			check(t, syscall.Unshare(syscall.CLONE_NEWNET))
			conn, err := dialer.Dial(context.Background(), port)
			check(t, err)
			if got, err := io.ReadAll(conn); string(got) != "inside" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestTried(t *testing.T) {
	for name, c := range map[string]struct {
		network, address string
		want             bool
	}{
		"loopback": {"tcp", "127.0.0.1:9", false}, "IPv4": {"tcp", "203.0.113.1:443", true},
		"IPv6": {"tcp", "[2001:db8::1]:443", true}, "closed UDP port": {"udp", "127.0.0.1:8125", false},
	} {
		t.Run(name, func(t *testing.T) {
			if !inFreshNamespace(t) {
				return
			}
			if conn, err := net.Dial(c.network, c.address); err == nil {
				fmt.Fprint(conn, "x")
			}
			proc, err := syscall.Open("/proc", syscall.O_RDONLY, 0)
			check(t, err)
			if got := netns.AddressTried(proc); got != c.want {
				t.Errorf("AddressTried is %t", got)
			}
		})
	}
}
