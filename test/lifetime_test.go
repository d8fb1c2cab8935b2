package test

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/lab"
)

// processesNaming lists the /proc folders of the processes with an argument.
func processesNaming(argument string) (found []string) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range lines {
		if line, _ := os.ReadFile(file); slices.Contains(strings.Split(string(line), "\x00"), argument) {
			found = append(found, filepath.Dir(file))
		}
	}
	return found
}

// cgroupsOf lists the folders of the cgroups that sbxc made for a process.
func cgroupsOf(process string) (folders []string) {
	membership, _ := os.ReadFile(process + "/cgroup")
	for line := range strings.Lines(string(membership)) {
		if _, name, _ := strings.Cut(strings.TrimSpace(line), ":/"); strings.HasPrefix(filepath.Base(name), "sbxc-") {
			for _, pattern := range []string{"/sys/fs/cgroup/", "/sys/fs/cgroup/*/"} {
				matches, _ := filepath.Glob(pattern + name)
				folders = append(folders, matches...)
			}
		}
	}
	return folders
}

func TestKillingTheSupervisorEndsADaemon(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		mark := rand.Text()
		cmd := b.Sandboxed(spawning, nil, "sh", "-c", `setsid -f sh -c 'trap "" HUP TERM; echo up; sleep 60; true' daemon-$0; sleep 60`, mark)
		out, err := cmd.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		lab.Check(t, err)
		daemons := processesNaming("daemon-" + mark)
		if len(daemons) == 0 {
			t.Fatal("the daemon does not run")
		}
		left := cgroupsOf(daemons[0])
		lab.Check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		lab.Await(t, "no process is left", func() bool { return processesNaming("daemon-"+mark) == nil && processesNaming(mark) == nil })
		lab.Await(t, "a later run clears the cgroups", func() bool {
			b.Run("", "true").Exits(0)
			return !slices.ContainsFunc(left, b.Exists)
		})
	})
}

func TestADaemonEndsWithTheCommand(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		mark := rand.Text()
		b.Run(spawning, "sh", "-c", `mkfifo /tmp/up; setsid -f sh -c 'echo > /tmp/up; sleep 60; true' daemon-$0; read x < /tmp/up`, mark).Exits(0)
		if left := processesNaming("daemon-" + mark); left != nil {
			t.Errorf("%v outlived the run", left)
		}
	})
}

// startedInit starts a run that has protect entries, and gives the id of its init.
func startedInit(b *lab.Box) (cmd *exec.Cmd, init int) {
	cmd = b.Sandboxed(checkout, nil, "sh", "-c", "touch started; sleep 60")
	lab.Check(b.T, cmd.Start())
	lab.Await(b.T, "the workload runs", func() bool { return b.Exists("./started") })
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", cmd.Process.Pid))
	for _, file := range files {
		// A thread that has ended has no children.
		children, _ := os.ReadFile(file)
		if init, _ = strconv.Atoi(strings.TrimSpace(string(children))); init > 0 {
			return cmd, init
		}
	}
	b.T.Fatal("the supervisor has no child")
	return nil, 0
}

// freeze stops a process, and waits until it has stopped.
func freeze(b *lab.Box, pid int) {
	lab.Check(b.T, syscall.Kill(pid, syscall.SIGSTOP))
	lab.Await(b.T, "the process has stopped", func() bool { return strings.Contains(b.Read(fmt.Sprintf("/proc/%d/status", pid)), "T (stopped)") })
}

func TestTheSupervisorQuarantinesWhatAKilledInitLeft(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd, init := startedInit(b)
		freeze(b, cmd.Process.Pid)
		freeze(b, init)
		lab.Check(t, syscall.Kill(init, syscall.SIGKILL))
		b.Write("./.envrc", "evil")
		lab.Check(t, cmd.Process.Signal(syscall.SIGCONT))
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 125 || b.Exists("./.envrc") || !b.Exists("./.envrc.sbxc-quarantine") {
			t.Errorf("the run ended with %v, and left %s", cmd.ProcessState, b.Host("ls -A"))
		}
	})
}

func TestTheNextRunQuarantinesWhatACrashLeft(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		// As in a power cut, neither process sees the other end, or the new file.
		cmd, init := startedInit(b)
		freeze(b, cmd.Process.Pid)
		lab.Check(t, errors.Join(syscall.Kill(init, syscall.SIGKILL), cmd.Process.Kill()))
		_ = cmd.Wait()
		// The journal stays locked until the last thread of init is gone.
		b.Host("flock ~/.local/state/sbxc/runs/run-* true")
		b.Write("./.envrc", "evil")
		b.Run("", "true").Exits(0).Says("appeared during a run that crashed and is now .envrc.sbxc-quarantine")
		b.Write("./.envrc", "the user's")
		if b.Run(checkout, "true").Exits(0).Quiet(); b.Read("./.envrc") != "the user's" {
			t.Error("a later file was moved too")
		}
	})
}
