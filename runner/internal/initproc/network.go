package initproc

import (
	"fmt"
	"os"
	"slices"

	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// buildNetwork sets up the network namespace. It runs beside the building of the
// file tree, so it must not use paths.
func (s *sandbox) buildNetwork() error {
	if err := netns.LoopbackUp(); err != nil || s.launch.Network == nil {
		return err
	}
	files, err := netns.Open(*s.launch.Network)
	if err != nil {
		return err
	}
	fds := make([]int, len(files))
	for i, file := range files {
		defer file.Close()
		fds[i] = int(file.Fd())
	}
	return protocol.Send(s.channel, &protocol.Report{Network: true}, fds...)
}

// networkTried reports whether a workload without egress tried to use the network.
func (s *sandbox) networkTried() bool {
	return (s.launch.Network == nil || s.launch.Network.Ruleset == nil) && netns.Tried()
}

// openLowPorts lets the workload bind a published port below 1024, without a
// capability. The setting belongs to the sandbox's own network namespace.
func (s *sandbox) openLowPorts() error {
	plan := s.launch.Network
	if plan == nil || len(plan.Listen) == 0 || slices.Min(plan.Listen) >= 1024 {
		return nil
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0); err != nil {
		return fmt.Errorf("network.listen cannot open a port below 1024 here; choose a higher one: %w", err)
	}
	return nil
}
