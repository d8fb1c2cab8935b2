// Package initproc is the sandbox's init: process 1 of its namespaces. It builds the
// session, has a back end start the command, and stays to reap, watch and end it. When
// init exits, for whatever reason, the kernel kills every process that is left.
package initproc

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/backend/registry"
	"github.com/sbxc/sbxc/runner/internal/host/initstart"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Main runs init, and returns its exit status.
func Main() int {
	channel := protocol.Open(initstart.ControlFD)
	launch, descriptors, err := protocol.Receive[protocol.Launch](channel)
	if err != nil {
		return 1
	}
	if !launch.HasProcess() {
		return serveSession(channel, launch, descriptors)
	}
	p := newProcess(channel, launch, descriptors)
	s, err := buildSession(channel, launch, descriptors, &p.handles.Stdio)
	if err == nil {
		err = p.start(s)
	}
	if err != nil {
		p.report(protocol.Report{Failed: protocol.FailureOf(err)})
		return 1
	}
	ended := supervise(s, p)
	s.streams.ReturnOffsets()
	// The supervisor may return before init's exit is complete. Whoever reads the caller's
	// standard error must not have to wait for that either.
	os.Stderr.Close()
	p.report(protocol.Report{Ended: ended})
	linger(launch, ended)
	return 0
}

// linger waits for the supervisor to kill init or to hang up, if the launch asks for that. It does not wait if
// processes are left, since only init's exit ends those.
func linger(launch *protocol.Launch, ended *protocol.Ended) {
	for launch.Linger && ended.Reaped {
		if _, err := unix.Poll([]unix.PollFd{{Fd: initstart.ControlFD, Events: unix.POLLRDHUP}}, -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// Guest runs a back end's guest, and returns its exit status. The first argument names the
// back end.
func Guest(args []string) int {
	// Landlock and seccomp apply to one thread, which must be the one that calls exec.
	runtime.LockOSThread()
	b := registry.Named(args[0])
	if b == nil {
		return 1
	}
	return b.RunGuest(args[1:])
}
