package test

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var sessionKills = flag.Int("session-kills", 10, "how many sessions, or owners of one, the faults test kills, for each user")

func TestKillingASessionOrItsOwnerAtAnyMomentLeavesNothing(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		lab.Check(t, os.CopyFS(b.Path("~/python"), os.DirFS("../sdk/python")))
		// The wrapper lists each supervisor, even one that is killed before its first message.
		wrapper := b.Write("~/sbxc", "#!/bin/sh\necho $$ >>~/supervisors\nexec "+copyIntoBox(b, lab.Sbxc(t))+" \"$@\"\n")
		b.Write("~/supervisors", "")
		b.Env = append(b.Env, "SBXC="+wrapper, "PYTHONPATH="+b.Path("~/python"))
		args := slices.Concat([]string{"-B", b.Path("~/python/tests/owner.py"), b.Policy(everyLayer)}, setUpSelfCheck(t, b))
		supervisors := func() (pids []int) {
			for field := range strings.FieldsSeq(b.Read("~/supervisors")) {
				pid, err := strconv.Atoi(field)
				lab.Check(t, err)
				pids = append(pids, pid)
			}
			return pids
		}

		// run starts an owner, and returns how long it lived after it had started its session.
		run := func(interfere func(owner, supervisor *os.Process)) time.Duration {
			owner, before := b.Command("/usr/bin/python3", args...), len(supervisors())
			var complaints strings.Builder
			owner.Stderr, owner.SysProcAttr.Setsid = &complaints, true
			lab.Check(t, owner.Start())
			for deadline := time.Now().Add(time.Minute); len(supervisors()) == before; time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) {
					_ = owner.Process.Kill()
					t.Fatalf("the owner started no session: %v\n%s", owner.Wait(), &complaints)
				}
			}
			start := time.Now()
			supervisor, err := os.FindProcess(supervisors()[before])
			lab.Check(t, err)
			defer func() { _ = supervisor.Release() }()
			interfere(owner.Process, supervisor)
			if err := owner.Wait(); err != nil && owner.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
				t.Fatalf("the owner failed: %v\n%s", err, &complaints)
			}
			return time.Since(start)
		}
		undisturbed := func(_, _ *os.Process) {}

		random, lifetime := rand.New(rand.NewPCG(3, 4)), run(undisturbed)
		var commandsRun [4]int
		for n := 0; n < *sessionKills; {
			logged, killOwner, late := strings.Count(b.Read("./log"), "\n"), n%2 == 0, false
			run(func(owner, supervisor *os.Process) {
				time.Sleep(time.Duration(random.Int64N(int64(lifetime))))
				if late = supervisor.Signal(syscall.Signal(0)) != nil; late {
					return
				} else if killOwner {
					_ = owner.Kill()
				} else {
					_ = supervisor.Kill()
				}
			})
			// A session that was already over does not count. The range of delays follows the machine's speed.
			if late {
				lifetime = lifetime * 3 / 4
				continue
			}
			n, lifetime = n+1, lifetime*21/20
			lab.Await(t, "no process of the session is left", func() bool { return processesOfBox(b) == nil })
			// The supervisor outlives its owner, and cleans up. After its own death, the next session does that.
			if all := supervisors(); killOwner {
				lab.Await(t, "the session's cgroups are gone", func() bool { return cgroupsLeftBy(all[len(all)-1:]) == nil })
			}
			commandsRun[min(strings.Count(b.Read("./log"), "\n")-logged, 3)]++
		}
		t.Logf("of %d kills, these came after 0, 1, 2 and 3 commands: %v", *sessionKills, commandsRun)
		run(undisturbed)
		checkNothingIsLeft(t, b, supervisors(), 6)
		b.Sbxc("audit", "verify").Exits(0)
	})
}
