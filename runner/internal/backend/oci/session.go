package oci

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/backend/native"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

// roleHolder is the argument of a guest that only keeps the container alive until init has joined it.
const roleHolder = "hold"

// Open has the runtime build the container once, and moves the calling thread into it. Each command is then
// forked from that thread, which saves starting the runtime again.
func (b Backend) Open(s *backend.Sandbox, report backend.Reporter) (backend.Commands, error) {
	null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("opening /dev/null", err)
	}
	defer unix.Close(null)
	silent := *s
	silent.Handles.Stdio = [3]int{null, null, null}
	holder, err := b.startGuest(&silent, roleHolder, nil)
	if err != nil {
		return nil, err
	}
	if err := joinContainer(s.Root.Proc, holder); err != nil {
		return nil, fmt.Errorf("cannot enter the container that %s built: %w", b.name, err)
	}
	_ = unix.Kill(holder, unix.SIGKILL) // It is a child that has not been reaped, so this cannot fail.
	spawn.Reap(holder)
	return native.Backend{}.Open(s, report)
}

func holdContainer() {
	guest.WriteStarted(guest.ReportsFD)
	unix.Close(guest.ReportsFD)
	for {
		_ = unix.Pause() // It returns at each signal.
	}
}

// joinContainer gives the calling thread what the runtime gave a process: its namespaces, its root and its umask.
func joinContainer(proc, pid int) error {
	script, dir := new(spawn.Script), strconv.Itoa(pid)+"/"
	script.Call("leave the other threads' root", unix.SYS_UNSHARE, unix.CLONE_FS)
	for _, name := range []string{"ns/uts", "ns/mnt"} {
		fd, err := unix.Openat(proc, dir+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("opening "+name, err)
		}
		defer unix.Close(fd)
		script.Call("join "+name, unix.SYS_SETNS, uintptr(fd), 0)
	}
	root, err := unix.Openat(proc, dir+"root", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("opening its root", err)
	}
	defer unix.Close(root)
	script.Call("enter its root", unix.SYS_FCHDIR, uintptr(root))
	script.Call("enter its root", unix.SYS_CHROOT, script.Text("."))
	status, err := fileat.ReadFile(proc, dir+"status")
	if err != nil {
		return err
	}
	var umask uintptr
	_, rest, _ := strings.Cut(string(status), "\nUmask:")
	if _, err := fmt.Sscanf(rest, "%o", &umask); err != nil {
		return fmt.Errorf("reading its umask: %w", err)
	}
	script.Call("take its umask", unix.SYS_UMASK, umask)
	return script.Run()
}
