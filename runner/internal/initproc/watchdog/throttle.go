package watchdog

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// burst is the CPU time by which a workload may exceed its quota before it is paused.
const burst = 100 * time.Millisecond

// Pause pauses or resumes a workload.
type Pause func(paused bool)

// PauseWith returns a [Pause] that sends SIGSTOP and SIGCONT.
func PauseWith(send func(unix.Signal)) Pause {
	return func(paused bool) {
		if paused {
			send(unix.SIGSTOP)
		} else {
			send(unix.SIGCONT)
		}
	}
}

// throttle pauses a workload that has used more CPU time than its quota allows.
type throttle struct {
	pause      Pause
	millicores int64
	at         time.Time
	used, debt time.Duration
}

// newThrottle counts from init's start, because the first account includes the start of the back end.
func newThrottle(proc Proc, limits protocol.Watchdog, pause Pause) *throttle {
	age := sinceBoot() - proc.lineage(1).started
	return &throttle{pause: pause, millicores: limits.Millicores, at: time.Now().Add(-age)}
}

func (t *throttle) account(used time.Duration) {
	now := time.Now()
	// Nanoseconds times millicores would overflow after a day of waiting on many cores.
	allowed := now.Sub(t.at) / 1000 * time.Duration(t.millicores)
	t.debt = max(0, t.debt+max(0, used-t.used)-allowed)
	t.at, t.used = now, used
	if t.millicores > 0 && t.debt > burst {
		t.pause(true)
		time.Sleep(min(t.debt*1000/time.Duration(t.millicores), time.Second))
		t.pause(false)
	}
}
