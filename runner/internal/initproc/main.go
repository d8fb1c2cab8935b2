// Package initproc is the sandbox's init: process 1 of its namespaces. It builds the
// sandbox, starts the workload confined, and stays to reap, watch and end it. When
// init ends, for whatever reason, the kernel kills all that is left.
package initproc

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/initstart"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/masks"
)

// sandbox is init's state.
type sandbox struct {
	channel *protocol.Channel
	launch  *protocol.Launch

	stdio []int
	// unified is the cgroup v2 directory, or negative. tasks are cgroup v1's files.
	unified int
	tasks   []int
	journal *os.File
	// counters is open on init's I/O counters, which include those of its children.
	counters int

	rules  *landlock.Ruleset
	root   *rootfs.Root
	guard  *masks.Guard
	tracer tracer
	// guestReports returns what the guest has said, once it is gone. It is nil without one.
	guestReports func() []byte
}

// Main runs init, and returns its exit status.
func Main() int {
	s := &sandbox{channel: protocol.Open(initstart.ControlFD)}
	launch, fds, err := protocol.Receive[protocol.Launch](s.channel)
	if err != nil {
		return 1
	}
	s.take(launch, fds)
	pid := 0
	if err = s.build(); err == nil {
		pid, err = s.startWorkload()
	}
	if err != nil {
		s.report(failed(err))
		return 1
	}
	s.supervise(pid)
	return 0
}

func failed(err error) protocol.Report {
	failure := &protocol.Failure{Message: err.Error()}
	errors.As(err, &failure)
	return protocol.Report{Failed: failure}
}

// report ignores errors: a supervisor that is gone is noticed by the reader of orders.
func (s *sandbox) report(r protocol.Report) { _ = protocol.Send(s.channel, &r) }

func (s *sandbox) take(launch *protocol.Launch, fds []int) {
	s.launch, s.stdio, s.unified, fds = launch, fds[:3], -1, fds[3:]
	if launch.Cgroup.Unified {
		s.unified, fds = fds[0], fds[1:]
	}
	s.tasks, fds = fds[:launch.Cgroup.Tasks], fds[launch.Cgroup.Tasks:]
	if launch.Guards != nil && launch.Guards.Journal {
		s.journal = os.NewFile(uintptr(fds[0]), "journal")
	}
}

func (s *sandbox) build() (err error) {
	if err := s.settle(); err != nil {
		return &protocol.Failure{Stage: protocol.StageNamespaces, Message: err.Error()}
	}
	if err := s.openLowPorts(); err != nil {
		return err
	}
	network := make(chan error, 1)
	go func() { network <- s.buildNetwork() }()
	if s.rules, err = landlock.New(); err != nil {
		return err
	}
	if s.launch.UID == 0 {
		if err := rootfs.SealNull(s.stdio); err != nil {
			return err
		}
	}
	for _, fd := range s.stdio {
		if err := s.rules.AllowReopening(fd); err != nil {
			return err
		}
	}
	s.addGuestLaunch()
	if s.root, err = rootfs.Build(&s.launch.Files, s.rules); err != nil {
		return err
	}
	if err := s.applyGuards(); err != nil {
		return err
	}
	return <-network
}

// settle maps the caller's ids to themselves, and closes init to the workload,
// which has the same ids.
func (s *sandbox) settle() error {
	uid, gid := s.launch.UID, s.launch.GID
	// A runtime needs to be root, as it is in any rootless container.
	if s.launch.Guest.OCI() {
		uid, gid = 0, 0
	}
	for _, file := range [][2]string{
		{"setgroups", "deny"},
		{"uid_map", fmt.Sprintf("%d %d 1", uid, s.launch.UID)},
		{"gid_map", fmt.Sprintf("%d %d 1", gid, s.launch.GID)},
	} {
		fd, err := unix.Open("/proc/self/"+file[0], unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(file[1]))
			unix.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", file[0], err)
		}
	}
	// The file is root's from here on. Without it, a failure gets one hint less.
	s.counters, _ = unix.Open("/proc/self/io", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	return os.NewSyscallError("sethostname", unix.Sethostname([]byte(protocol.Hostname)))
}

func (s *sandbox) applyGuards() (err error) {
	if s.launch.Guards == nil {
		return nil
	}
	s.guard, err = masks.Apply(s.root, s.launch.Guards, func(q protocol.Quarantine) { s.report(protocol.Report{Quarantined: &q}) })
	if err == nil && s.journal != nil {
		err = s.guard.Record(s.journal, s.launch.Guards)
	}
	return err
}
