package initproc

import (
	"fmt"
	"os"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// buildNetwork sets up the network namespace, and sends the egress proxy's sockets to the
// supervisor. It runs while the file tree is being built, so it must not use paths.
func buildNetwork(channel *protocol.Channel, plan *bundle.Network) error {
	if err := netns.LoopbackUp(); err != nil || plan == nil {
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
