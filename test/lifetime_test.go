package test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// processesNaming lists the /proc directories of the processes that have the given argument.
func processesNaming(argument string) (found []string) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range lines {
		if line, _ := os.ReadFile(file); slices.Contains(strings.Split(string(line), "\x00"), argument) {
			found = append(found, filepath.Dir(file))
		}
	}
	return found
}

// cgroupsOf lists the directories of the cgroups that sbxc created for a process.
func cgroupsOf(process string) (dirs []string) {
	membership, _ := os.ReadFile(process + "/cgroup")
	for line := range strings.Lines(string(membership)) {
		if _, name, _ := strings.Cut(strings.TrimSpace(line), ":/"); strings.HasPrefix(filepath.Base(name), "sbxc-") {
			for _, pattern := range []string{"/sys/fs/cgroup/", "/sys/fs/cgroup/*/"} {
				matches, _ := filepath.Glob(pattern + name)
				dirs = append(dirs, matches...)
			}
		}
	}
	return dirs
}

func TestKillingTheSupervisorEndsADaemon(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		marker := rand.Text()
		cmd := b.Sandboxed(spawning, nil, "sh", "-c", `setsid -f sh -c 'trap "" HUP TERM; echo up; sleep 60; true' daemon-$0; sleep 60`, marker)
		out, err := cmd.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		lab.Check(t, err)
		daemons := processesNaming("daemon-" + marker)
		if len(daemons) == 0 {
			t.Fatal("the daemon is not running")
		}
		left := cgroupsOf(daemons[0])
		lab.Check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		lab.Await(t, "no process is left", func() bool { return processesNaming("daemon-"+marker) == nil && processesNaming(marker) == nil })
		lab.Await(t, "a later run removes the cgroups", func() bool {
			b.Run("", "true").Exits(0)
			return !slices.ContainsFunc(left, b.Exists)
		})
	})
}

func TestADaemonEndsWithTheCommand(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		marker := rand.Text()
		b.Run(spawning, "sh", "-c", `mkfifo /tmp/up; setsid -f sh -c 'echo > /tmp/up; sleep 60; true' daemon-$0; read x < /tmp/up`, marker).Exits(0)
		if left := processesNaming("daemon-" + marker); left != nil {
			t.Errorf("%v outlived the run", left)
		}
	})
}

func TestAJournalOfAnEarlierReleaseChangesNothing(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/.local/state/sbxc/runs/run-damaged", "not JSON")
		b.Write("~/.local/state/sbxc/runs/run-crashed", fmt.Sprintf(`{"version": 1, "layout": {"home": %q, "workspace": %q},
			"grants": [{"path": "./", "backing": "host", "rights": "read,write"}], "guards": [{"kind": "protect", "path": "./.envrc"}]}`, b.Path("~/"), b.Workspace))
		b.Write("./.envrc", "the user's")
		if b.Run(checkout, "true").Exits(0).Quiet(); b.Read("./.envrc") != "the user's" {
			t.Error("the user's file was moved")
		}
	})
}
