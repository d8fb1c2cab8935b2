package quota

import (
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/cgroup"
)

// pollInterval is how often the cgroups' event counters are read. The kernel enforces a
// limit at once; the poll only ends the rest of the run.
const pollInterval = 50 * time.Millisecond

// Watch calls exceeded once if a cgroup kills or refuses a process. It does not call it after
// the returned function has returned, nor where init watches for that.
func (q *Quotas) Watch(exceeded func(policy.QuotaName)) (stop func()) {
	if q.PerCommand != nil || q.Cgroups.Version(cgroup.Memory) == 0 && q.Cgroups.Version(cgroup.Pids) == 0 {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for {
			select {
			case <-stopping:
				return
			case <-ticker.C:
			}
			if name := q.Cgroups.Exceeded(); name != "" {
				exceeded(name)
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
