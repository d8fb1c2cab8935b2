package watchdog

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// listed are commands of which only the members are known.
type listed struct {
	Commands
	members func() map[protocol.ProcessID][]int
}

func (l listed) Members() map[protocol.ProcessID][]int { return l.members() }

func TestAKillDuringASurveyIsBlamedOnItsVictim(t *testing.T) {
	proc, err := os.Open("/proc")
	lab.Check(t, err)
	defer proc.Close()
	events, err := os.Create(filepath.Join(t.TempDir(), "memory.events"))
	lab.Check(t, err)
	defer events.Close()

	const server, victim = 1, 2
	self, killed := []int{os.Getpid()}, false
	a := &Arbiter{
		Proc: Proc(proc.Fd()), Scratch: -1,
		Kernel: Kernel{Memory: 1 << 40, OOMKills: Counter{FD: int(events.Fd()), Key: "oom_kill"}, WritableProc: -1},
		Commands: listed{members: func() map[protocol.ProcessID][]int {
			if !killed {
				return map[protocol.ProcessID][]int{server: self, victim: self}
			}
			_, err := events.WriteAt([]byte("oom_kill 1\n"), 0)
			lab.Check(t, err)
			return map[protocol.ProcessID][]int{server: self, victim: nil}
		}},
	}
	if v := a.judge(verdict{}, 0); v.quota != "" {
		t.Fatalf("before the kill, the verdict is %v", v)
	}
	killed, a.nextSurvey = true, time.Time{}
	a.judge(verdict{}, 0)
	if got, want := a.judge(verdict{}, 0), (verdict{victim, policy.QuotaMemory}); got != want {
		t.Errorf("the verdict is %v, want %v", got, want)
	}
}
