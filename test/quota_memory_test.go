package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// holding runs Python code that holds memory, and then waits a little longer than the given seconds.
func holding(code string, seconds int) []string {
	return []string{"python3", "-c", fmt.Sprintf(`import ctypes, mmap, os, threading, time
libc, MiB = ctypes.CDLL(None), 1 << 20
libc.shmat.restype = ctypes.c_void_p
def memfd(size):
    fd = os.memfd_create("held")
    for _ in range(size): os.write(fd, bytes(MiB))
    return fd
def mapped(fd, size):
    m = mmap.mmap(fd, size * MiB)
    for at in range(0, len(m), 4096): m[at] = 1
    return m
def segment(size):
    at = libc.shmat(libc.shmget(0, size * MiB, 0o600), None, 0)
    ctypes.memset(at, 1, size * MiB)
    libc.shmdt(ctypes.c_void_p(at))
def end():
    time.sleep(%v)
    os._exit(0)
def without_main_thread(hold):
    def run():
        while open("/proc/self/stat").read().split()[2] != "Z": time.sleep(0.01)
        held = hold()
        end()
    threading.Thread(target=run).start()
    libc.pthread_exit(None)
%s
end()`, float64(seconds)+0.2, code)}
}

// An ordinary user without a cgroup gets the watchdog. Each case holds at most twice the quota.
func TestMemoryCountsThoughNoMainThreadMapsIt(t *testing.T) {
	const quota = `quota { memory = "64MiB" }`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		for _, code := range []string{
			`without_main_thread(lambda: b"x" * (128 * MiB))`,
			`without_main_thread(lambda: memfd(128))`,
			`memfd(128)`,
			`libc.prctl(4, 0, 0, 0, 0); memfd(128) # PR_SET_DUMPABLE`,
			`for _ in range(8): segment(16)`,
			`memfd(40); held = mapped(-1, 40)`,
		} {
			b.Run(quota, holding(code, 30)...).Exits(137).Says("memory reached quota.memory")
		}
		// Memory that is reached in several ways counts once, and not at all when it has been freed.
		b.Run(quota, holding(`for _ in range(4): os.close(memfd(40))
fd = memfd(40); os.dup(fd); held = mapped(fd, 40)`, 0)...).Exits(0)
	})
}

func TestRuntimesCountSharedMemory(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, c container) {
		for _, code := range []string{`memfd(192)`, `for _ in range(12): segment(16)`} {
			c.Finish(c.Sandboxed(`quota { memory = "48MiB" }`, c.flags(), holding(code, 30)...)).Exits(137).Says("memory reached quota.memory")
		}
	})
}

const foreignOOMKill = "ran out of memory; the sandbox was within quota.memory"

// underLimitedParent prepares a run whose cgroup has a parent with a limit of 64 MiB. On cgroup v1 that is a
// child of the test's own cgroup, and on cgroup v2 a systemd service.
func underLimitedParent(b *lab.Box, body string, command []string) *exec.Cmd {
	run := []string{lab.Sbxc(b.T), "run", "--report", "report.json", b.Policy(body)}
	_, rest, isV1 := strings.Cut(b.Read("/proc/self/cgroup"), ":memory:")
	if !isV1 {
		const service = `own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); mkdir $own/caller; echo $$ > $own/caller/cgroup.procs
sbxc=$1; shift 2; exec "$sbxc" run --cgroup-parent $own "$@"`
		return b.Command(lab.Program(b.T, "systemd-run"), slices.Concat(
			strings.Fields("--quiet --pipe --wait --collect --same-dir -p Delegate=yes -p MemoryMax=64M -p MemorySwapMax=0 -p OOMPolicy=continue"),
			[]string{"-E", "HOME=" + b.Home, b.Write("~/service", "#!/bin/sh -e\n"+service)}, run, []string{"--"}, command)...)
	}
	own, _, _ := strings.Cut(rest, "\n")
	dir, err := os.MkdirTemp("/sys/fs/cgroup/memory"+own, "test-")
	lab.Check(b.T, err)
	b.T.Cleanup(func() { lab.Check(b.T, os.Remove(dir)) })
	lab.Check(b.T, os.WriteFile(filepath.Join(dir, "memory.limit_in_bytes"), []byte("64M"), 0))
	lab.Check(b.T, os.WriteFile(filepath.Join(dir, "memory.swappiness"), []byte("0"), 0))
	return b.Command(run[0], slices.Concat(run[1:], []string{"--cgroup-parent", dir, "--"}, command)...)
}

func TestAParentCgroupsOOMKillIsNotBlamedOnTheQuota(t *testing.T) {
	t.Parallel()
	b, command := lab.NewBox(t, true), []string{"python3", "-c", "b'x' * (128 << 20)"}
	b.Finish(underLimitedParent(b, `quota { memory = "512MiB" }`, command)).Exits(137).Says(foreignOOMKill)
	if report := b.Read("report.json"); !strings.Contains(report, `"cause": "signal"`) {
		t.Error(report)
	}
	b.Finish(underLimitedParent(b, `quota { memory = "24MiB" }`, command)).Exits(137).Says("memory reached quota.memory").Hides(foreignOOMKill)
}

// refuseKcmp runs its arguments under a seccomp filter that makes kcmp fail with ENOSYS.
var refuseKcmp = fmt.Sprintf(`#!/usr/bin/env python3
import ctypes, os, struct, sys
code = ctypes.create_string_buffer(struct.pack("HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, %d, 6, 0, 0, 0x50026, 6, 0, 0, 0x7fff0000))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])`, unix.SYS_KCMP)

func TestAChildOfVforkSharesItsParentsMemory(t *testing.T) {
	const (
		body = spawning + `quota { memory = "64MiB" }`
		// The child blocks before its exec, until a shell opens the FIFO.
		blockedSpawn = `os.mkfifo("/tmp/fifo"); os.system("(sleep 0.3; : > /tmp/fifo) &")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "/tmp/fifo", os.O_RDONLY, 0)])`
		hold   = `held = b"x" * (40 * MiB)` + "\n"
		spawns = hold + `for _ in range(200): os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)`
		// These children look alike, but each has memory of its own.
		forks = "os.fork(); os.fork()\n" + `held = b"x" * (30 * MiB)`
	)
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		for _, code := range []string{hold + blockedSpawn, hold + "libc.prctl(4, 0, 0, 0, 0)\n" + blockedSpawn, "held = mapped(-1, 40)\n" + blockedSpawn} {
			b.Run(body, holding(code, 0)...).Exits(0)
		}
		// Two exited main threads have no address space, which kcmp calls the same one.
		for _, code := range []string{forks, `os.fork(); without_main_thread(lambda: b"x" * (40 * MiB))`} {
			b.Run(body, holding(code, 30)...).Exits(137).Says("memory reached quota.memory")
		}
		withoutKcmp := func(command []string) lab.Outcome {
			return b.Finish(b.Command(b.Write("~/refuse-kcmp", refuseKcmp), b.Sandboxed(body, nil, command...).Args...))
		}
		withoutKcmp(holding(spawns, 0)).Exits(0)
		withoutKcmp(holding(forks, 30)).Exits(137).Says("memory reached quota.memory")
	})
}

func TestTheMemoryOfAnUnreadableProgramCounts(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		// The copy belongs to the user who runs the tests.
		lab.Check(t, os.WriteFile(b.Path("dd"), []byte(b.Read(lab.Program(t, "dd"))), 0o111))
		run := func(size string) lab.Outcome {
			return b.Run(`capabilities = ["file_read"]`+"\n"+`paths { execute = ["./"] }`+"\n"+`quota { memory = "64MiB" }`, "./dd", "if=/dev/zero", "of=/dev/null", "count=100", "bs="+size)
		}
		run("1M").Exits(0)
		run("128M").Exits(137).Says("memory reached quota.memory")
	})
}
