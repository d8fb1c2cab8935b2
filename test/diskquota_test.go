package test

import (
	"os"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

func diskQuota(size string) string {
	return anyFiles + "paths {\nwrite = [\"./\"]\nexecute = [\"./\"]\nstate = [\"~/cache\"]\n}\nquota { disk = \"" + size + "\" }"
}

const (
	diskStop = `sbxc: stopped: the added files reached quota.disk = "1MiB"`
	// diskPrelude gives a script a quarter of the quota to write, and a pause that outlasts a sample.
	diskPrelude = "import mmap, os, socket, time\nquarter = b'x' * (1 << 18)\ndef pause(): time.sleep(0.04)\n" +
		"def put(name, mode='wb'):\n  with open(name, mode) as f: f.write(quarter)\n"
)

// reopening is a script that writes to a file through /proc/self/fd, after the file has had no writer for a while.
func reopening(keptFlags, meanwhile string) string {
	return "w = os.open('a', os.O_CREAT | os.O_WRONLY); kept = os.open(f'/proc/self/fd/{w}', " + keptFlags + "); os.close(w)\n" +
		meanwhile + "\npause(); os.write(os.open(f'/proc/self/fd/{kept}', os.O_WRONLY), quarter * 8)"
}

// Each script adds 2 MiB at most. The last sample is taken while its child still holds what it has open.
func TestQuotaDiskCountsWhatARunAdds(t *testing.T) {
	for name, script := range map[string]string{
		"several files":      "for i in range(8): put(str(i))",
		"appending":          "for i in range(8): put('log', 'ab')",
		"state":              "for i in range(8): put(os.path.expanduser(f'~/cache/{i}'))",
		"empty files":        "for i in range(512): open(str(i), 'w').close()",
		"directories":        "for i in range(512): os.mkdir(str(i))",
		"symbolic links":     "for i in range(512): os.symlink('a', str(i))",
		"a late write":       "f = open('a', 'wb', 0); pause(); f.write(quarter * 8)",
		"an unreadable file": "f = os.open('a', os.O_CREAT | os.O_WRONLY, 0); pause(); os.write(f, quarter * 8)",
		"a deleted file":     "f = open('a', 'wb', 0); os.remove('a'); pause(); f.write(quarter * 8)",
		"O_TMPFILE":          "f = os.open('.', os.O_TMPFILE | os.O_WRONLY); pause(); os.write(f, quarter * 8)",
		"deleted and read":   "held = []\nfor i in range(8): put('a'); held.append(os.open('a', os.O_PATH)); os.remove('a')",
		"reopened":           reopening("os.O_RDONLY", ""),
		"reopened by O_PATH": reopening("os.O_PATH", ""),
		"reopened, deleted":  reopening("os.O_PATH", "os.remove('a')"),
		"a mapping": "import ctypes\nf = os.open('a', os.O_CREAT | os.O_RDWR); os.ftruncate(f, 2 << 20)\n" +
			"libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p; at = libc.mmap(None, 2 << 20, 3, 1, f, 0)\n" +
			"os.close(f); pause(); ctypes.memset(at, 1, 2 << 20)",
		"a descriptor in flight": "a, b = socket.socketpair(); f = os.open('a', os.O_CREAT | os.O_WRONLY); socket.send_fds(a, [b'x'], [f]); os.close(f)\n" +
			"pause(); os.write(socket.recv_fds(b, 1, 1)[1][0], quarter * 8)",
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
				script := diskPrelude + script + "\nif os.fork() == 0: time.sleep(20)"
				b.Run(diskQuota("1MiB"), "python3", "-c", script).Exits(137).Says(diskStop)
				b.Host("rm -rf ./* ~/.local/state/sbxc/state")
				b.Run(diskQuota("4MiB"), "python3", "-c", script).Exits(0).Quiet()
			})
		})
	}
}

func TestQuotaDiskDoesNotCountWhatIsFreed(t *testing.T) {
	const script = diskPrelude + `
import shutil, subprocess
for i in range(20): put('a'); os.remove('a')
for i in range(20): put('a')
for i in range(20): put('new'); os.rename('new', 'a'); os.link('a', 'b'); os.remove('b')
for i in range(6): put('c'); pause(); os.truncate('c', 0); put('c', 'ab'); os.remove('c')
for i in range(6):
  with open(os.open('.', os.O_TMPFILE | os.O_WRONLY), 'wb') as f: f.write(quarter)
for i in range(6):
  w = os.open('e', os.O_CREAT | os.O_WRONLY); os.write(w, quarter); kept = os.open(f'/proc/self/fd/{w}', os.O_PATH); os.close(w); os.remove('e')
  pause(); put(f'/proc/self/fd/{kept}'); os.close(kept); pause()
for i in range(100): os.makedirs('d/e'); os.symlink('x', 'd/l'); put('d/e/f'); shutil.rmtree('d')
for i in range(8): put(f'/tmp/{i}')
with open('large', 'r+b') as f: f.write(quarter); os.posix_fallocate(f.fileno(), 0, 2 << 20)
os.remove('large')
for i in range(8): put(str(i))
for i in range(50):
  with open('tool', 'w') as f: f.write('#!/bin/sh\n')
  os.chmod('tool', 0o755); subprocess.check_call('./tool')`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("head -c 2M /dev/zero > large")
		b.Run(diskQuota("1MiB"), "python3", "-c", script).Exits(0).Quiet()
	})
}

func TestQuotaDiskRefusesToAllocatePastIt(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		outcome, report := reported(b, diskQuota("1MiB"), nil, "fallocate", "-l", "4MiB", "a")
		if outcome.Exits(137).Says(diskStop); report.Cause != runner.OverQuota || report.Quota != "disk" || b.Read("./a") != "" {
			t.Errorf("%d bytes were allocated, and the report is %+v", len(b.Read("./a")), report)
		}
		b.Sbxc("audit", "show").Shows("quota.disk")
		b.Run(diskQuota("5MiB"), "fallocate", "-l", "4MiB", "a").Exits(0)
	})
}

func TestQuotaDiskHoldsUnderEveryRuntimeAndWhenStagedOrTraced(t *testing.T) {
	const (
		// It keeps more than half of the quota, so nothing may be counted twice.
		churn = "for i in 1 2 3 4 5 6 7 8; do head -c 256K /dev/zero > a; rm a; done; head -c 768K /dev/zero > kept"
		// flock creates the file without opening it for writing.
		fill = "flock a true; sleep 0.05; head -c 2M /dev/zero >> a; sleep 20"
	)
	for _, flag := range []string{"--runtime=runc", "--runtime=crun", "--runtime=runsc", "--dry-run", "--trace"} {
		t.Run(flag, func(t *testing.T) {
			lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
				b.Finish(b.Sandboxed(diskQuota("1MiB"), []string{flag}, "sh", "-c", churn)).Exits(0)
				b.Finish(b.Sandboxed(diskQuota("1MiB"), []string{flag}, "sh", "-c", fill)).Exits(137).Says(diskStop)
			})
		})
	}
}

// The kernel gives no lease on it, so the meter looks for its writers in /proc.
func TestQuotaDiskCountsAFileOfAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		lab.Skip(t, "only root can make a file for another user")
	}
	t.Parallel()
	b := lab.NewBox(t, false)
	lab.Check(t, os.WriteFile(b.Path("./shared"), nil, 0o666))
	lab.Check(t, os.Chmod(b.Path("./shared"), 0o666))
	const script = "exec > shared; sleep 0.1; head -c 2M /dev/zero"
	b.Shell(diskQuota("4MiB"), script+"; : > shared").Exits(0)
	b.Shell(diskQuota("1MiB"), script).Exits(137).Says(diskStop)
}

func TestQuotaDiskStaysWithinInitsDescriptors(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const script = "for i in $(seq 600); do : > $i; done"
		b.Finish(b.Command("prlimit", "--nofile=160", lab.Sbxc(b.T), "run", b.Policy(diskQuota("4MiB")), "--", "sh", "-c", script)).Exits(0).Quiet()
	})
}

func TestQuotaDiskSaysThatItNeedsTheBroker(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		run := func(flags ...string) lab.Outcome {
			args := append([]string{"-c", listenerScript, lab.Sbxc(t), "run", b.Policy(diskQuota("1MiB"))}, flags...)
			return b.Finish(b.Command("/usr/bin/python3", append(args, "--", "true")...))
		}
		run().Exits(0).Says("warning: quota.disk is not enforced")
		run("--strict").Exits(125).Says("a strict run needs")
	})
}
