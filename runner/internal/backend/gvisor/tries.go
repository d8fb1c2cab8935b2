package gvisor

import (
	"sync/atomic"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// lookupBudget is the part of the reports file that names may fill. Init reads only the file's first 16 KiB.
const lookupBudget = 12 << 10

// watchNetstack reports the tries at the network that init cannot see, because they end in gVisor's own
// network stack. It writes each name at once, since a quota kills the guest without notice. finish
// reports the rest.
func watchNetstack(reports, proc int) (finish func(), err error) {
	var unlisted atomic.Int64
	written := 0
	resolver, err := netns.StartNullResolver(func(name policy.Host, _ uint16) {
		report := protocol.Report{Tries: &protocol.NetworkTries{Lookups: []policy.Host{name}}}
		if written += len(protocol.Frame(&report)); written > lookupBudget {
			unlisted.Add(1)
		} else {
			guest.WriteReport(reports, report)
		}
	})
	return func() {
		resolver.Flush()
		guest.WriteReport(reports, protocol.Report{Tries: &protocol.NetworkTries{Address: netns.AddressTriedInNetstack(proc), Unlisted: int(unlisted.Load())}})
	}, err
}
