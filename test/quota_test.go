package test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

// reported runs a command with --report.
func reported(b *lab.Box, body string, flags []string, command ...string) (lab.Outcome, runner.Result) {
	b.T.Helper()
	outcome := b.Finish(b.Sandboxed(body, append([]string{"--report", b.Path("~/report.json")}, flags...), command...))
	var report struct {
		Version int
		runner.Result
	}
	lab.Check(b.T, json.Unmarshal([]byte(b.Read("~/report.json")), &report))
	if report.Version != 1 || report.Exit != outcome.Exit {
		b.T.Errorf("the report of a run that exits with %d is %+v", outcome.Exit, report)
	}
	return outcome, report.Result
}

func TestQuotaMemory(t *testing.T) {
	// The script allocates four times the quota, and holds the memory until the watchdog has
	// seen it.
	const script = "import sys, time; held = [b'x' * (1 << 20) for _ in range(256)]; time.sleep(int(sys.argv[1])); print('done')"
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		outcome, report := reported(b, `quota { memory = "64MiB" }`, nil, "python3", "-c", script, "30")
		outcome.Exits(137).Says(`sbxc: stopped: memory reached quota.memory = "64MiB" (`).Says("test.sbx:2)")
		if report.Cause != runner.OverQuota || report.Quota != "memory" {
			t.Errorf("report: %+v", report)
		}
		outcome, report = reported(b, `quota { memory = "1GiB" }`, nil, "python3", "-c", script, "0")
		if outcome.Prints("done\n"); report.Usage.PeakMemory < 256<<20 {
			t.Errorf("peak memory: %d", report.Usage.PeakMemory)
		}
	})
}

func TestQuotaTimeout(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Shell(spawning+`quota { timeout = "2s" }`, "trap '' TERM; sleep 20; echo woke").Exits(124).Hides("woke").
			Says(`sbxc: stopped: time reached quota.timeout = "2s"`)
		b.Shell(spawning+`quota { timeout = "1m" }`, "sleep 0.1; echo woke").Prints("woke\n")
	})
}

func TestQuotaProcesses(t *testing.T) {
	const script = "for i in $(seq 40); do sleep $0 & done; wait; echo done"
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run(spawning+`quota { processes = 10 }`, "sh", "-c", script, "20").Exits(137).Says(`processes reached quota.processes = 10`)
		b.Run(spawning+`quota { processes = 100 }`, "sh", "-c", script, "0").Prints("done\n")
	})
}

func TestQuotaFileSize(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const script, small = "head -c 3000000 /dev/zero > big", editing + `quota { file_size = "1MB" }`
		b.Shell(small, script).Exits(137).Says(`sbxc: stopped: a file reached quota.file_size = "1MB"`)
		if size := len(b.Read("./big")); size != 1e6 {
			t.Errorf("the file has %d bytes", size)
		}
		b.Run(small, "python3", "-c", "open('other', 'wb').write(bytes(3000000))").Fails().Says(`a file reached quota.file_size = "1MB"`)
		b.Shell(editing, script).Exits(0)
	})
}

func TestQuotaScratchIsSharedByAllScratchPaths(t *testing.T) {
	const script = "head -c 3000000 /dev/zero > /tmp/a && head -c 3000000 /dev/zero > /dev/shm/b"
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Shell(spawning+`quota { scratch = "4MiB" }`, script).Fails().Says(`scratch reached quota.scratch = "4MiB"`)
		b.Shell(spawning+`quota { scratch = "8MiB" }`, script).Exits(0)
	})
}

func TestQuotaOpenFiles(t *testing.T) {
	const script = "held = [open('/dev/null') for _ in range(60)]"
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run(`quota { open_files = 30 }`, "python3", "-c", script).Fails().Says("Too many open files")
		b.Shell(`quota { open_files = 30 }`, "ulimit -n 100").Fails()
		b.Run("", "python3", "-c", script).Exits(0)
	})
}

// A busy machine can only lower the CPU share, so the check passes under any load.
func TestQuotaCPU(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		outcome, report := reported(b, `quota { cpu = 0.2 }`, nil, "python3", "-c", "import time\nwhile time.process_time() < 0.6: pass")
		outcome.Exits(0)
		if used := report.Usage.User + report.Usage.System; used > report.Usage.Wall/2 {
			t.Errorf("used %v of CPU time in %v", used, report.Usage.Wall)
		}
	})
}

func TestQuotaFallsBackToTheWatchdog(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const stated = "quota {\nmemory = \"64MiB\"\nprocesses = 10\n}"
		outcome, report := reported(b, stated, nil, "true")
		strict := b.Finish(b.Sandboxed(stated, []string{"--strict"}, "true"))
		b.Run("", "true").Exits(0).Quiet()
		if report.Enforcement.Quotas["memory"] != runner.ByWatchdog {
			outcome.Exits(0).Quiet()
			strict.Exits(0)
			return
		}
		outcome.Exits(0).Says("quota.memory and quota.processes are left to the watchdog").Says("cgroup parent")
		if lines := strings.Count(outcome.Stderr, "\n"); lines != 1 {
			t.Errorf("%d lines of warning", lines)
		}
		strict.Exits(125).Says("needs the kernel to enforce every quota").Says("see --strict")
	})
}
