package inside

import "github.com/sbxc/sbxc/runner/internal/netns"

// buildNetwork sets up the network namespace. It runs beside the building of the
// file tree, so it must not use paths.
func (s *sandbox) buildNetwork() error { return netns.LoopbackUp() }

// networkTried reports whether a workload without a gate tried to use the network.
func (s *sandbox) networkTried() bool { return netns.Tried() }
