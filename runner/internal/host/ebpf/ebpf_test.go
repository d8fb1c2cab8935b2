package ebpf_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/ebpf"
	target "github.com/sbxc/sbxc/targets/ebpf"
	"github.com/sbxc/sbxc/targets/nftables"
)

func plan(t testing.TB, p *policy.Policy) bundle.EBPF {
	t.Helper()
	plan, err := target.Compile(p, nftables.Compile(p))
	check(t, err)
	return plan
}

// expect runs the probes under the policy's programs, and returns the refusals that
// were reported. Without the programs, every probe must pass.
func expect(t *testing.T, p *policy.Policy, devices ebpf.Devices, want map[string]bool) (reported []string) {
	t.Helper()
	cgroup, probes := newCgroup(t), slices.Sorted(maps.Keys(want))
	for probe, passed := range permitted(t, cgroup, probes) {
		if !passed {
			t.Errorf("%s is refused without the programs", probe)
		}
	}
	programs, err := ebpf.Load(plan(t, p))
	check(t, err)
	check(t, programs.Attach(cgroup, devices))
	check(t, programs.Watch(func(to netip.AddrPort) { reported = append(reported, to.String()) }))
	for probe, passed := range permitted(t, cgroup, probes) {
		if passed != want[probe] {
			t.Errorf("%s: permitted is %v", probe, passed)
		}
	}
	programs.Close()
	if !maps.Equal(permitted(t, cgroup, probes), want) {
		t.Error("the programs were detached when their descriptors were closed")
	}
	return reported
}

func TestDevices(t *testing.T) {
	newCgroup(t)
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("directory", 0o700))
	// No driver has this major number, so a permitted open reaches no real device.
	for name, node := range map[string]struct{ kind, minor uint32 }{
		"readable": {unix.S_IFCHR, 1}, "directory/writable": {unix.S_IFCHR, 2}, "other": {unix.S_IFCHR, 3},
		"disk": {unix.S_IFBLK, 1}, "directory/disk": {unix.S_IFBLK, 4},
	} {
		check(t, unix.Mknod(name, node.kind|0o600, int(unix.Mkdev(4000, node.minor))))
	}
	devices := ebpf.Devices{}
	devices.Grant("readable", false)
	devices.Grant("directory", true)
	devices.Grant("missing", true)
	expect(t, &policy.Policy{}, devices, map[string]bool{
		"read /dev/urandom": true, "write /dev/null": true, "read /dev/zero": true, "write /dev/full": true, "write /dev/ptmx": true,
		"read readable": true, "write readable": false, "write directory/writable": true, "read directory/disk": true,
		"read other": false, "read disk": false,
	})
	expect(t, &policy.Policy{NoSystem: true}, devices, map[string]bool{"read /dev/zero": false, "read readable": true})

	cgroup := newCgroup(t)
	programs, err := ebpf.Load(plan(t, &policy.Policy{}))
	check(t, err)
	defer programs.Close()
	before := permitted(t, cgroup, []string{"mknod a"})
	check(t, programs.Attach(cgroup, nil))
	if after := permitted(t, cgroup, []string{"mknod b"}); !before["mknod a"] || after["mknod b"] {
		t.Errorf("creating a device: before %v, after %v", before, after)
	}
	if created, _ := filepath.Glob("[ab]"); len(created) != 1 {
		t.Errorf("created %v", created)
	}
}

const namesAndRanges = `
	capabilities = ["full_network"]
	egress "names" { hosts = ["api.example.com"] }
	egress "ranges" {
		hosts    = ["203.0.113.0/25", "2001:db8::/64"]
		ports    = [22, "8000-8100"]
		protocol = "tcp"
	}
	network { deny = ["203.0.113.9"] }`

func TestSockets(t *testing.T) {
	reported := expect(t, netlab.Policy(t, namesAndRanges), nil, map[string]bool{
		"tcp 203.0.113.8:22": true, "tcp [::ffff:203.0.113.8]:8100": true, "tcp [2001:db8::1]:8000": true,
		"tcp 203.0.113.9:22": false, "tcp [::ffff:203.0.113.8]:8101": false, "tcp [2001:db8:0:1::]:22": false,
		"tcp 28.147.0.7:443": true, "udp 28.147.0.7:443": true, "send 28.147.0.7:443": false,
		"tcp 127.0.0.1:3000": true, "tcp 0.0.0.0:3000": true, "tcp [::1]:3000": true, "tcp [::]:3000": true,
		"send 127.0.0.53:53": true, "send [::1]:53": true, "send [::ffff:127.0.0.53]:53": true,
		"udp 203.0.113.8:22": false, "send 203.0.113.8:22": false, "send [2001:db8::1]:22": false, "send [::ffff:203.0.113.8]:22": false,
	})
	slices.Sort(reported)
	if want := []string{"203.0.113.8:8101", "203.0.113.9:22", "[2001:db8:0:1::]:22"}; !slices.Equal(reported, want) {
		t.Errorf("reported %v, want %v", reported, want)
	}
}

func TestConnectAgreesWithDecide(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	prefix := func() netip.Prefix {
		if r.IntN(2) == 0 {
			return netip.PrefixFrom(netip.AddrFrom4([4]byte{203, 0, 113, byte(r.Uint32())}), 24+r.IntN(9)).Masked()
		}
		address := netip.MustParseAddr(fmt.Sprintf("2001:db8:0:%x:%x::%x", r.IntN(4), r.IntN(4)<<14, r.IntN(16)))
		return netip.PrefixFrom(address, []int{62, 63, 64, 65, 66, 126, 128}[r.IntN(7)]).Masked()
	}
	for round := range 8 {
		prefixes, ports := []netip.Prefix{prefix()}, []int{443}
		text := fmt.Sprintf("capabilities = [\"full_network\"]\nnetwork { deny = [%q] }\n", prefixes[0])
		for i := range 4 {
			a, b, port := prefix(), prefix(), 2+r.IntN(65000)
			prefixes, ports = append(prefixes, a, b), append(ports, port-1, port, port+300, port+301)
			text += fmt.Sprintf("egress \"r%d\" {\nhosts = [%q, %q]\nports = [\"%d-%d\"]\n}\n", i, a, b, port, port+300)
		}
		if round%2 == 1 {
			text += `egress "all" { hosts = ["*"] }`
		}
		p := netlab.Policy(t, text)
		decider, want := p.Decider(policy.AssumedLayout()), map[string]bool{}
		for _, prefix := range append(prefixes, netip.MustParsePrefix("10.0.0.0/8")) {
			span := netipx.RangeOfPrefix(prefix)
			for _, address := range []netip.Addr{span.From().Prev(), span.From(), span.To(), span.To().Next()} {
				for _, port := range ports {
					decision := decider.Decide(policy.Access{Verb: policy.Connect, Host: policy.HostOf(address), Port: uint16(port)})
					for _, form := range []netip.Addr{address, netip.AddrFrom16(address.As16())} {
						want["tcp "+netip.AddrPortFrom(form, uint16(port)).String()] = decision.Effect != policy.Deny
					}
				}
			}
		}
		expect(t, p, nil, want)
	}
}

func TestLongestProgramsLoad(t *testing.T) {
	cgroup := newCgroup(t)
	for ranges, hooks := range map[int]int{980: 5, 1100: 1} {
		rule := policy.Egress{Name: "many", Ports: []policy.PortRange{{First: 443, Last: 443}}}
		for i := range ranges {
			rule.Hosts = append(rule.Hosts, policy.HostRule{Pattern: policy.HostPattern(fmt.Sprintf("2001:db8:%x::/64", i+1))})
		}
		compiled := plan(t, &policy.Policy{Egress: []policy.Egress{rule}})
		programs, err := ebpf.Load(compiled)
		check(t, err)
		if err := programs.Attach(cgroup, nil); err != nil || len(compiled.Programs) != hooks {
			t.Errorf("%d ranges: %d programs, %v", ranges, len(compiled.Programs), err)
		}
		programs.Close()
	}
}

func BenchmarkLoadAndAttach(b *testing.B) {
	for name, p := range map[string]*policy.Policy{"files": {}, "egress": netlab.Policy(b, namesAndRanges)} {
		b.Run(name, func(b *testing.B) {
			plan := plan(b, p)
			for b.Loop() {
				b.StopTimer()
				cgroup := newCgroup(b)
				b.StartTimer()
				programs, err := ebpf.Load(plan)
				check(b, err)
				check(b, programs.Attach(cgroup, nil))
				check(b, programs.Watch(func(netip.AddrPort) {}))
				programs.Close()
			}
		})
	}
}
