//go:build qemu

package test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// These tests run in the virtual machine of make test-qemu, which has systemd, only cgroup v2,
// and Linux 6.1.

func TestMachineEnforcesQuotasInASystemdScope(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		outcome, report := reported(b, `quota { memory = "64MiB" }`, []string{"--strict"}, "cat", "/sys/fs/cgroup/memory.max", "/proc/self/cgroup")
		outcome.Prints("67108864\n0::/\n").Quiet()
		for _, quota := range []policy.QuotaName{policy.QuotaMemory, policy.QuotaProcesses, policy.QuotaCPU} {
			if report.Enforcement.Quotas[quota] != runner.ByCgroupV2 {
				t.Errorf("%s: %+v", quota, report.Enforcement)
			}
		}
		if report.Enforcement.LandlockABI != 2 || report.Enforcement.EBPF != (b.UID == 0) {
			t.Errorf("%+v", report.Enforcement)
		}
	})
}

// systemd removes a scope, with its counters, when the last process in it has exited.
func TestMachineKeepsAScopeUntilASlowSupervisorHasReadIt(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Sandboxed(`quota { memory = "64MiB" }`, []string{"--strict"}, "python3", "-c", "import time; print('ready', flush=True); time.sleep(2); b'x' * (256 << 20)")
		cmd.SysProcAttr.Setsid = true
		run := startLive(b, cmd)
		run.await("ready")
		lab.Check(t, cmd.Process.Signal(syscall.SIGSTOP))
		// This is enough for the kernel to kill the command, and for systemd to notice an empty scope.
		time.Sleep(8 * time.Second)
		lab.Check(t, cmd.Process.Signal(syscall.SIGCONT))
		run.ends(137, "memory reached quota.memory")
	})
}

func TestMachineEnforcesQuotasInADelegatedCgroup(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		// The service moves itself to a child cgroup, so that its own cgroup can enable
		// controllers.
		script := b.Write("~/service", fmt.Sprintf(`#!/bin/sh -e
own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
mkdir $own/caller; echo $$ > $own/caller/cgroup.procs
run() { %s run --strict --cgroup-parent $own %s -- "$@"; }
run grep -c wbps=1000000 /sys/fs/cgroup/io.max
run python3 -c "held = [b'x' * (1 << 20) for _ in range(256)]" || echo $?
ls $own | grep -c sbxc- || true
`, lab.Sbxc(t), b.Policy("quota {\nmemory = \"64MiB\"\ndisk_write = \"1MB/s\"\n}")))
		cmd := b.Command("/usr/bin/systemd-run", "--quiet", "--pipe", "--wait", "--same-dir", "-p", "Delegate=yes", fmt.Sprint("--uid=", b.UID), "-E", "HOME="+b.Home, script)
		cmd.SysProcAttr.Credential = nil
		if out := b.Finish(cmd).Exits(0).Says("memory reached quota.memory").Stdout; !strings.HasSuffix(out, "\n137\n0\n") {
			t.Errorf("got %q", out)
		}
	})
}

// This test and the next change the whole machine, so they are not parallel.
func TestMachineWideOOMKillIsNotBlamedOnTheQuota(t *testing.T) {
	for _, root := range []bool{true, false} {
		b := lab.NewBox(t, root)
		run := startLive(b, b.Command("choom", "-n", "1000", "--", lab.Sbxc(t), "run", "--strict", "--report", "report.json", b.Policy(`quota { memory = "1GiB" }`), "--",
			"python3", "-c", "import time; held = b'x' * (128 << 20); print('holding', flush=True); time.sleep(50)"))
		run.await("holding")
		// This calls the OOM killer, which picks the largest process of those that choom marked.
		lab.Check(t, os.WriteFile("/proc/sysrq-trigger", []byte("f"), 0))
		if run.ends(137, foreignOOMKill); !strings.Contains(b.Read("report.json"), `"cause": "signal"`) {
			t.Error(b.Read("report.json"))
		}
		b.Run(`quota { memory = "32MiB" }`, "python3", "-c", "b'x' * (128 << 20)").Exits(137).Says("memory reached quota.memory").Hides(foreignOOMKill)
	}
}

func TestMachineWithACoreHandlerGetsNoMemory(t *testing.T) {
	host := lab.NewBox(t, true)
	handler := host.Write("handler", "#!/bin/sh\ncat > "+host.Path("core")+"\n")
	// With a core_pipe_limit, a crashed process waits for the handler.
	for name, value := range map[string]string{"core_pattern": "|" + handler, "core_pipe_limit": "8"} {
		file := "/proc/sys/kernel/" + name
		before := host.Read(file)
		lab.Check(t, os.WriteFile(file, []byte(value), 0))
		t.Cleanup(func() { lab.Check(t, os.WriteFile(file, []byte(before), 0)) })
	}
	// dumped returns what the handler got, and whether it ran.
	dumped := func() (string, bool) {
		core, err := os.ReadFile(host.Path("core"))
		_ = os.Remove(host.Path("core"))
		return string(core), err == nil
	}
	// The secret is too long for the registers and the start of the command line, which every dump has.
	const crash = "kill -SEGV $$"
	secret := strings.Repeat("in memory ", 1000)
	host.Finish(host.Command("sh", "-c", "ulimit -c 0; "+crash, secret))
	if core, _ := dumped(); !strings.Contains(core, secret) {
		t.Fatalf("outside a sandbox the handler got %d bytes, without the secret", len(core))
	}
	for _, root := range []bool{true, false} {
		b := lab.NewBox(t, root)
		for _, flags := range [][]string{nil, {"--runtime", "crun"}, {"--runtime", "runc"}} {
			for _, script := range []string{crash, "ulimit -c 0 && exec sh -c '" + crash + "'"} {
				b.Finish(b.Sandboxed("", flags, "sh", "-c", script)).Exits(139)
				if _, ran := dumped(); ran {
					t.Errorf("%q %s: the handler ran", flags, script)
				}
			}
		}
		// The caller's hard limit of 0 cannot be raised, so the handler runs. That is also how a socket is treated.
		b.Finish(b.Command("prlimit", "--core=0", lab.Sbxc(t), "run", b.Policy(""), "--", "sh", "-c", crash, secret)).Exits(139)
		if core, ran := dumped(); !ran || strings.Contains(core, secret) {
			t.Errorf("the handler ran: %t, and got %d bytes", ran, len(core))
		}
	}
}

func TestMachineRefusesADeviceThatItCannotKeepReadOnly(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run(anyFiles+`paths { read = ["/dev/kmsg"] }`, "true").Exits(125).Says("Linux 6.10")
		b.Run(anyFiles+`paths { write = ["/dev/kmsg"] }`, "true").Exits(0)
	})
}

func TestMachineDoctorReportsTheOldLandlockABI(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Sbxc("doctor").Exits(0).Shows("limited  landlock").Shows("ABI 2")
	})
}
