//go:build microvm

package microvm

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestANewFileIsNotFromTheGuestsFuture(t *testing.T) {
	lab.NewBox(t, false).Shell(editing+`paths { write = ["./"] }`, `: >a; test $(stat -c %.9Y a | tr -d .) -le $(date +%s%N)`).Exits(0)
}

func TestDoctorStartsAMachine(t *testing.T) {
	lab.NewBox(t, false).Sbxc("doctor", "--accel", "tcg", "--guest", lab.Guest()).Shows("a microVM starts with --accel tcg")
}

func TestKillingTheSupervisorEndsTheMachine(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Sandboxed(editing, nil, "sh", "-c", "echo up; sleep 50")
		cmd.SysProcAttr.Setsid = true
		out, err := cmd.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		lab.Check(t, err)
		// These are init, QEMU and the file server.
		processes := strings.Fields(b.Host(fmt.Sprintf(`for p in $(cat /proc/%d/task/*/children); do echo $p; cat /proc/$p/task/*/children; done`, cmd.Process.Pid)))
		if len(processes) != 3 {
			t.Errorf("the sandbox has the processes %v", processes)
		}
		lab.Check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		for _, pid := range processes {
			lab.Await(t, pid+" has ended", func() bool {
				command, _ := os.ReadFile("/proc/" + pid + "/cmdline")
				return len(command) == 0
			})
		}
	})
}

func TestHardLinksSocketsAndFIFOsInABrokeredGrant(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("echo original >~/store; ln ~/store a; ln ~/store b")
		b.Shell(editing+"paths {\nwrite = [\"./\"]\nprotect = [\"./hook\"]\n}", `
			cat a; echo edited >>b; sed -i s/original/replaced/ b
			echo one >draft; ln draft linked; rm draft; mv linked final; echo two >>final; chmod 700 final
			mkfifo pipe; echo piped >pipe & cat pipe
			python3 -c 'import socket as s; l = s.socket(s.AF_UNIX); l.bind("s"); l.listen(); s.socket(s.AF_UNIX).connect("s")'`).
			Prints("original\npiped\n").Says("Too many links")
		b.Host(`test "$(cat ~/store a b final | xargs) $(stat -c %a final)" = "original original replaced one two 700"`)
	})
}
