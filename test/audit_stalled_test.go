package test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// fullStream returns the ends of a pipe or a socket that takes no further byte. A pipe has the given size.
func fullStream(t *testing.T, pipeSize int) (r, w *os.File) {
	var ends [2]int
	var err error
	if pipeSize == 0 {
		ends, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	} else if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err == nil {
		_, err = unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, pipeSize)
	}
	lab.Check(t, err)
	lab.Check(t, unix.SetNonblock(ends[1], true))
	for err == nil {
		_, err = unix.Write(ends[1], make([]byte, 4096))
	}
	lab.Check(t, unix.SetNonblock(ends[1], false))
	r, w = os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
	t.Cleanup(func() { r.Close() })
	return r, w
}

// startStalled starts a script that is denied a change, with its output in a full stream. The broker does not
// wait for its denial to be printed, so the script goes on only once that is in the log.
func startStalled(t *testing.T, b *lab.Box, pipeSize int, quota, script string) (*exec.Cmd, *os.File) {
	b.Host("rm -f logged " + b.Path(auditLog))
	cmd := b.Sandboxed(guardedBy(`protect = ["./kept"]`)+"\n"+quota, []string{"--report", b.Path("~/report")},
		"sh", "-c", "mkdir kept 2>/dev/null; until [ -e logged ]; do sleep 0.02; done; "+script)
	r, w := fullStream(t, pipeSize)
	cmd.Stdout, cmd.Stderr = w, w
	lab.Check(t, cmd.Start())
	w.Close()
	lab.Await(t, "the denial is recorded", func() bool { return b.Exists(auditLog) && strings.Contains(b.Read(auditLog), `"event":"denied"`) })
	b.Write("logged", "")
	return cmd, r
}

func awaitReport(t *testing.T, b *lab.Box) {
	lab.Await(t, "the report is written", func() bool { return b.Read("~/report") != "" })
}

func TestALateReaderDelaysNoRecordAndMissesNoMessage(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, c := range []struct {
			pipeSize int
			quota    string
		}{{4096, ""}, {4096, `quota { output = "1MiB" }`}, {0, `quota { output = "1MiB" }`}} {
			cmd, r := startStalled(t, b, c.pipeSize, c.quota, "echo after; exit 3")
			awaitReport(t, b)
			if end := lastRecord(b).End; end.Exit != 3 {
				t.Errorf("%+v: %+v", c, end)
			}
			output, err := io.ReadAll(r)
			lab.Check(t, err)
			text := strings.TrimLeft(string(output), "\x00")
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 3 || !strings.HasPrefix(text, "sbxc: denied") || !strings.HasSuffix(text, "\nafter\n") {
				t.Errorf("%+v: %v, %q", c, cmd.ProcessState, text)
			}
		}
	})
}

func TestSIGTERMEndsARunWhoseOutputNobodyReads(t *testing.T) {
	// A pipe of this size is not enlarged.
	const largest = 1 << 20
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		terminate := func(cmd *exec.Cmd, recorded int) {
			t.Helper()
			lab.Check(t, cmd.Process.Signal(syscall.SIGTERM))
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 143 || lastRecord(b).End.Exit != recorded {
				t.Errorf("%v, %+v", cmd.ProcessState, lastRecord(b).End)
			}
		}
		cmd, _ := startStalled(t, b, largest, `quota { timeout = "1s" }`, "sleep 50")
		awaitReport(t, b)
		terminate(cmd, 124)

		cmd, _ = startStalled(t, b, largest, "", "echo unread; touch written; sleep 50")
		lab.Await(t, "the command has written", func() bool { return b.Exists("written") })
		if terminate(cmd, 143); !strings.Contains(b.Read("~/report"), "output was dropped") {
			t.Error(b.Read("~/report"))
		}
	})
}
