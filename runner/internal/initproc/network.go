package initproc

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// buildNetwork sets up the network namespace, and sends the egress proxy's sockets to the
// supervisor. It runs while the file tree is being built, so it must not use paths.
func (s *session) buildNetwork(channel *protocol.Channel) (err error) {
	plan := s.launch.Network
	if err := netns.LoopbackUp(); err != nil {
		return err
	}
	// A workload that publishes the DNS port needs it for itself.
	if !hasEgress(plan) && (plan == nil || !slices.Contains(plan.Listen, 53)) {
		s.resolver, err = netns.StartNullResolver(func(name policy.Host, fromPort uint16) {
			// If the supervisor is gone, the reader of orders notices.
			_ = protocol.Send(channel, &protocol.Report{Process: s.ownerOfPort(unix.SOCK_DGRAM, fromPort), Tries: &protocol.NetworkTries{Lookups: []policy.Host{name}}})
		})
	}
	if err != nil || plan == nil {
		return err
	}
	files, err := netns.Open(*plan)
	if err != nil {
		return err
	}
	var sockets protocol.Descriptors
	for _, file := range files {
		defer file.Close()
		sockets = append(sockets, protocol.Descriptor{Name: protocol.ProxySocket, FD: int(file.Fd())})
	}
	return protocol.Send(channel, &protocol.Report{Network: true}, sockets...)
}

func hasEgress(plan *bundle.Network) bool { return plan != nil && plan.Ruleset != nil }

// reportLastTries reports the tries at the network that are known only once the workload is gone.
func reportLastTries(s *session, p *process) {
	if hasEgress(s.launch.Network) {
		return
	}
	s.resolver.Flush()
	if netns.AddressTried(s.root.Proc) {
		p.report(protocol.Report{Tries: &protocol.NetworkTries{Address: true}})
	}
	if p.Tries != nil {
		if tries := p.Tries(); tries != nil {
			p.report(protocol.Report{Tries: tries})
		}
	}
}

// allowLowPorts lets the workload bind a published port below 1024 without a capability.
// The sysctl belongs to the sandbox's own network namespace.
func allowLowPorts(plan *bundle.Network) error {
	if plan == nil || len(plan.Listen) == 0 || slices.Min(plan.Listen) >= 1024 {
		return nil
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0); err != nil {
		return fmt.Errorf("network.listen cannot open a port below 1024 here; choose a higher one: %w", err)
	}
	return nil
}
