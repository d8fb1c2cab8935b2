package proxy

import (
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// reclaimSlot ends the half-closed connection that has been idle longest, if there is one, so
// that its slot of quota.connections becomes free. Many clients keep a socket that the server
// has closed until they next try to use it.
func (p *Proxy) reclaimSlot() bool {
	var oldest *connection
	var longest time.Duration
	for _, c := range p.connections() {
		inside, outside := c.states()
		idle := min(inside.SinceSent, inside.SinceReceived, outside.SinceSent, outside.SinceReceived)
		closedByServer := c.serverDone.Load() && idle >= slotWait/2 && inside.Unread+outside.Unsent == 0
		// A workload that has finished sending may be waiting for a slow answer.
		closedByWorkload := !inside.Established && idle >= netio.HalfOpenTimeout
		if (closedByServer || closedByWorkload) && idle > longest {
			oldest, longest = c, idle
		}
	}
	if oldest != nil {
		// The server must not take this for the end of the workload's data.
		oldest.resetOutside()
		oldest.cancel()
	}
	return oldest != nil
}
