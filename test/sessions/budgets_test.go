package sessions

import (
	"fmt"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Root has cgroups here, and the ordinary user has the watchdog.
const budgeted = editing + `quota {
  memory    = "256MiB"
  processes = 64
  timeout   = "5m"
}
`

// holding is a program that takes some MiB in small steps. It holds them for long enough to outlast a test under emulation.
func holding(mebibytes int) string {
	return fmt.Sprintf(`python3 -c 'import time; held = [b"x" * (1 << 20) for _ in range(%d)]; open("/tmp/held", "a"); time.sleep(300)'`, mebibytes)
}

// server starts a command that holds more than any one process of a build.
func (s session) server() *runner.Process {
	s.t.Helper()
	p := s.start(shell(holding(60)))
	s.output("until [ -e /tmp/held ]; do sleep 0.01; done")
	return p
}

func (s session) survives(p *runner.Process) {
	s.t.Helper()
	equal(s.t, "the next command's output", s.output("echo alive"), "alive\n")
	select {
	case <-p.Done():
		s.t.Fatalf("the server has ended: %+v", p.Wait())
	default:
	}
}

func TestTheCommandThatHoldsMostIsKilled(t *testing.T) {
	eachUser(t, func() {
		lab.Program(t, "python3")
		s := open(t, budgeted, runner.Options{})
		server := s.server()
		for _, probe := range []struct {
			script string
			quota  policy.QuotaName
		}{
			{"exec " + holding(800), policy.QuotaMemory},
			{"sleep 303 & " + holding(800), policy.QuotaMemory},
			{"sleep 303 & " + holding(800) + "; sleep 40", policy.QuotaMemory},
			{"for i in $(seq 20); do " + holding(25) + " & sleep 0.15; done; wait", policy.QuotaMemory},
			{"for i in $(seq 200); do sleep 303 & done; wait", policy.QuotaProcesses},
		} {
			result, out := s.run(shell(probe.script))
			if result.Cause != runner.OverQuota || result.Quota != probe.quota {
				t.Fatalf("%s: %s, status %d (%s)\n%s", probe.script, result.Cause, result.Exit, result.Message, out)
			}
			equal(t, "what is left of "+probe.script, s.sleepers("303"), 0)
			s.survives(server)
		}
		equal(t, "the session's cause", s.Close().Cause, runner.Exited)
	})
}

func TestASessionEndsIfKillingFreesTooLittle(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing+"quota {\nmemory = \"64MiB\"\nscratch = \"256MiB\"\n}", runner.Options{})
		result, _ := s.run(shell("head -c 200M /dev/zero >/tmp/full; sleep 40"))
		equal(t, "the command's quota", result.Quota, policy.QuotaMemory)
		equal(t, "the session's quota", s.Wait().Quota, policy.QuotaMemory)
	})
}
