package test

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var (
	kills     = flag.Int("kills", 40, "how many supervisors the faults test kills, for each user")
	sandboxes = flag.Int("sandboxes", 100, "how many sandboxes the faults test runs from one process, for each user")
)

// everyLayer needs mounts, Landlock, the watcher, the write broker, the proxy and cgroups.
const everyLayer = `capabilities = ["file_write", "spawn_process", "network_read"]
paths {
  write   = ["./"]
  deny    = ["**/.env"]
  protect = ["./hooks"]
}
egress "site" { hosts = ["site.example.com"] }
quota { timeout = "10m" }`

// selfCheck logs each layer that fails to confine it, and then logs that it ran. It starts a
// daemon, and waits for the daemon if it is given an argument.
const selfCheck = `
exec 2>/dev/null
read -r line < ~/key && echo mounts >> log
read -r line < .env && echo guards >> log
rm -f keep && echo Landlock >> log
unshare --user true && echo seccomp >> log
echo ran >> log
setsid sh -c 'sleep 120; :' "$0" > /dev/null &
[ -z "$1" ] || wait
`

// setUpSelfCheck prepares a box for selfCheck, and confirms that the script logs every layer
// when it runs outside a sandbox.
func setUpSelfCheck(t *testing.T, b *lab.Box) (command []string) {
	b.Write("~/key", "key\n")
	b.Write("./.env", "secret\n")
	b.Host(strings.Split(selfCheck, "setsid")[0])
	if log := b.Read("./log"); log != "mounts\nguards\nLandlock\nseccomp\nran\n" {
		t.Fatalf("outside a sandbox the check logs %q", log)
	}
	b.Write("./keep", "")
	b.Write("./log", "")
	b.Mkdir("~/tmp")
	b.Env = append(b.Env, "TMPDIR="+b.Path("~/tmp"))
	// The last argument distinguishes this box's workloads from any others on the machine.
	return []string{"sh", "-c", selfCheck, b.Base}
}

// copyIntoBox copies a program into the box, so that its processes can be identified by their
// executable.
func copyIntoBox(b *lab.Box, program string) string {
	copied := b.Write(filepath.Join(b.Base, "program"), b.Read(program))
	lab.Check(b.T, os.Chmod(copied, 0o755))
	return copied
}

func TestKillingTheSupervisorAtAnyMomentLeavesNothing(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		sbxc := copyIntoBox(b, lab.Sbxc(t))
		args := slices.Concat([]string{"run", b.Policy(everyLayer), "--"}, setUpSelfCheck(t, b))
		var supervisors []int
		random, maxDelay, early := rand.New(rand.NewPCG(1, 2)), 50*time.Millisecond, 0
		for n := range *kills {
			// Every second run would exit by itself, so that some kills happen during cleanup.
			cmd := b.Command(sbxc, append(slices.Clone(args), []string{"wait", ""}[n%2])...)
			logged := len(b.Read("./log"))
			lab.Check(t, cmd.Start())
			time.Sleep(time.Duration(random.Int64N(int64(maxDelay))))
			lab.Check(t, cmd.Process.Kill())
			_ = cmd.Wait()
			supervisors = append(supervisors, cmd.Process.Pid)
			// Adapt the range of delays to the machine's speed, so that about half of the
			// kills happen before the workload runs.
			if len(b.Read("./log")) == logged {
				maxDelay, early = maxDelay*5/4, early+1
			} else {
				maxDelay = maxDelay * 4 / 5
			}
		}
		t.Logf("%d of %d kills came before the workload had run", early, *kills)
		lab.Await(t, "no process of the killed runs is left", func() bool { return processesOfBox(b) == nil })
		// A killed supervisor cannot remove its cgroups; the next run does.
		b.Finish(b.Command(sbxc, args...)).Exits(0)
		checkNothingIsLeft(t, b, supervisors, *kills-early+1)
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestManySandboxesFromOneProcessLeaveNothing(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		crowd, bundle := copyIntoBox(b, lab.Build(t, "test/testdata/crowd")), filepath.Join(b.Base, "bundle")
		b.Sbxc("compile", b.Policy(everyLayer), "-o", bundle).Exits(0)
		cmd := b.Command(crowd, append([]string{bundle, strconv.Itoa(*sandboxes), "50"}, setUpSelfCheck(t, b)...)...)
		t.Log(b.Finish(cmd).Exits(0).Shows("childless: true").Stdout)
		checkNothingIsLeft(t, b, []int{cmd.Process.Pid}, *sandboxes*7/10)
	})
}

func checkNothingIsLeft(t *testing.T, b *lab.Box, supervisors []int, minRuns int) {
	t.Helper()
	log := b.Read("./log")
	if failed := strings.Fields(strings.ReplaceAll(log, "ran\n", "")); len(failed) > 0 {
		t.Errorf("workloads ran without these layers: %v", failed)
	} else if runs := strings.Count(log, "\n"); runs < minRuns {
		t.Errorf("%d workloads ran, want at least %d", runs, minRuns)
	}
	if strings.Contains(b.Read("/proc/self/mountinfo"), b.Base) {
		t.Error("a mount is left")
	}
	temporary, _ := filepath.Glob(b.Path("~/tmp/*"))
	if left := slices.Concat(processesOfBox(b), cgroupsLeftBy(supervisors), temporary); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

// processesOfBox lists the processes whose executable or arguments contain the box's path.
func processesOfBox(b *lab.Box) (found []string) {
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range all {
		program, _ := os.Readlink(process + "/exe")
		args, _ := os.ReadFile(process + "/cmdline")
		if strings.Contains(program+string(args), b.Base) {
			found = append(found, fmt.Sprintf("%s: %s", process, args))
		}
	}
	return found
}

// cgroupsLeftBy finds cgroups by their names, which are sbxc-NAMESPACE-SUPERVISOR-RANDOM.
func cgroupsLeftBy(supervisors []int) (found []string) {
	// Other runs' cgroups are created and removed during the walk.
	_ = filepath.WalkDir("/sys/fs/cgroup", func(name string, _ fs.DirEntry, _ error) error {
		var namespace, supervisor int
		if _, err := fmt.Sscanf(filepath.Base(name), "sbxc-%x-%d-", &namespace, &supervisor); err == nil && slices.Contains(supervisors, supervisor) {
			found = append(found, name)
		}
		return nil
	})
	return found
}
