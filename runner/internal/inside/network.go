package inside

import (
	"github.com/sbxc/sbxc/runner/internal/netns"
	"github.com/sbxc/sbxc/runner/internal/wire"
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
	return wire.Send(s.channel, &wire.Report{Network: true}, fds...)
}

// networkTried reports whether a workload without egress tried to use the network.
func (s *sandbox) networkTried() bool {
	return (s.launch.Network == nil || s.launch.Network.Ruleset == nil) && netns.Tried()
}
