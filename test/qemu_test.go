//go:build qemu

package test

import (
	"fmt"
	"strings"
	"testing"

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
