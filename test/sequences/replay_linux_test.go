package sequences

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

// holdOpens makes each open of a file in a directory wait, after the file has been created, until the
// returned fanotify group is closed. The group is readable while an open waits.
func holdOpens(t *testing.T, dir string) *os.File {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC, unix.O_RDONLY|unix.O_CLOEXEC)
	lab.Check(t, err)
	group := os.NewFile(uintptr(fd), "fanotify")
	t.Cleanup(func() { group.Close() })
	lab.Check(t, unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM|unix.FAN_EVENT_ON_CHILD, unix.AT_FDCWD, dir))
	return group
}

// driverThreadIn returns the ids of a driver that descends from a process, and of its thread that is in a system call.
func driverThreadIn(number, ancestor int) (pid, tid int) {
	for _, child := range children(ancestor) {
		if pid, tid = driverThreadIn(number, child); pid != 0 {
			return pid, tid
		}
	}
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", ancestor)); string(name) != "driver\n" {
		return 0, 0
	}
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", ancestor)) // The pattern is well formed.
	for _, thread := range threads {
		if text, _ := os.ReadFile(thread + "/syscall"); strings.HasPrefix(string(text), fmt.Sprint(number, " ")) {
			tid, _ = strconv.Atoi(filepath.Base(thread))
			return ancestor, tid
		}
	}
	return 0, 0
}

// Before Linux 5.19 a signal can restart a call between the broker's change and its reply. Here one always does.
func TestARestartedCallGetsItsFirstReply(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		guarded := variant{paths: `protect = ["./unused"]`}
		r, err := sandbox{sbxc: lab.Sbxc(t), oldKernel: true}.start(b, writePolicies(b, []variant{guarded}, "")[guarded], b.Workspace)
		lab.Check(t, err)
		t.Cleanup(func() { lab.Check(t, r.stop()) })

		group := holdOpens(t, b.Workspace)
		create := call.Call{Op: "open", Path: "lock", Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL, Value: 0o600, Into: 1}
		r.send([]call.Call{create, {Op: "write", At: 1, Value: 7}, create})
		lab.Await(t, "the broker's open", func() bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(group.Fd()), Events: unix.POLLIN}}, 0)
			return n > 0
		})
		if !b.Exists("./lock") {
			t.Fatal("the broker has not created the file yet")
		}

		var pid, tid int
		lab.Await(t, "the driver's open", func() bool {
			pid, tid = driverThreadIn(unix.SYS_OPENAT, r.cmd.Process.Pid)
			return pid != 0
		})
		lab.Check(t, unix.Tgkill(pid, tid, unix.SIGURG))
		lab.Await(t, "the signal's delivery", func() bool {
			return strings.Contains(b.Read(fmt.Sprintf("/proc/%d/task/%d/status", pid, tid)), "SigPnd:\t0000000000000000")
		})
		lab.Check(t, group.Close())

		results, err := r.receive()
		if lab.Check(t, err); results[0].Errno != "" || results[1].Errno != "" || results[2].Errno != "EEXIST" {
			t.Errorf("the open, a write and the same open returned %+v; want success, success and EEXIST", results)
		}
		if got := b.Read("./lock"); got != "00000007" {
			t.Errorf("the file holds %q; want what was written to the descriptor", got)
		}
	})
}
