package initproc

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend/oci"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The guest in a container gets the Landlock ruleset, and then the files through
// which it joins its cgroups.
const (
	rulesFD   = reportsFD + 1
	cgroupsFD = reportsFD + 2
)

// startRuntime has an OCI runtime start the workload in the tree that init built.
func (s *sandbox) startRuntime() (int, error) {
	if err := s.root.Share(); err != nil {
		return 0, err
	}
	if s.launch.Guest.Engine == protocol.Runsc {
		return s.startVisor()
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return 0, os.NewSyscallError("pipe", err)
	}
	passed := append([]int{pipe[1], s.rules.FD}, s.tasks...)
	if s.unified >= 0 {
		procs, err := unix.Openat(s.unified, "cgroup.procs", unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, &protocol.Failure{Stage: protocol.StageCgroup, Message: err.Error()}
		}
		passed = append(passed, procs)
	}
	// The runtime stays out of the cgroups, so the quotas are the workload's alone.
	pid, err := s.runRuntime(new(spawn.Script), -1, asContained, passed...)
	if unix.Close(pipe[1]); err != nil {
		return 0, err
	}
	return pid, s.startOf(heard(drain(pipe[0])))
}

// startOf returns the error of a guest that did not get as far as the command.
func (s *sandbox) startOf(told protocol.Report) error {
	switch {
	case told.Failed != nil:
		return told.Failed
	case told.Started == nil:
		return fmt.Errorf("sbxc's own binary did not start under %s", s.launch.Guest.Engine)
	}
	return nil
}

// runRuntime runs the runtime until it has detached, and returns the process that it
// leaves to init.
func (s *sandbox) runRuntime(script *spawn.Script, cgroup int, as role, passed ...int) (int, error) {
	config, err := oci.Config(s.launch, s.guestCommand(as))
	if err == nil {
		err = s.root.WriteStage(oci.ConfigFile, config)
	}
	if err != nil {
		return 0, err
	}
	script.Call("leave the sandbox's tree", unix.SYS_FCHDIR, uintptr(s.root.Host))
	script.Call("leave the sandbox's tree", unix.SYS_CHROOT, script.Text("."))
	defer script.Inherit(append(s.stdio[:3:3], passed...)...)()
	script.Unblock()
	guest := s.launch.Guest
	script.Exec(guest.Runtime, oci.Command(guest, len(passed)), []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"})
	runtime, err := script.Start(0, cgroup)
	if err != nil {
		return 0, fmt.Errorf("cannot start %s: %w", guest.Runtime, err)
	}
	status := spawn.Reap(runtime)
	pid, err := strconv.Atoi(string(s.root.ReadStage(oci.PIDFile)))
	if status != 0 || err != nil || pid <= 1 {
		return 0, fmt.Errorf("%s did not start the container: %s", guest.Engine, oci.LastError(s.root.ReadStage(oci.LogFile)))
	}
	return pid, nil
}

// becomeContained adds the layers that a runtime knows nothing of, and executes the
// command. The runtime has dropped the capabilities.
func (s *sandbox) becomeContained() error {
	s.rules = &landlock.Ruleset{FD: rulesFD}
	joins := s.launch.Cgroup.Tasks
	if s.launch.Cgroup.Unified {
		joins++
	}
	for i := range joins {
		s.tasks = append(s.tasks, cgroupsFD+i)
	}
	if err := checkPropagation(); err != nil {
		return fmt.Errorf("this version of %s %w; use another runtime", s.launch.Guest.Engine, err)
	}
	if s.launch.Terminal {
		if err := takeTerminal(0); err != nil {
			return err
		}
	}
	script := new(spawn.Script)
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, reportsFD, uintptr(^uint32(0)), unix.CLOSE_RANGE_CLOEXEC)
	s.joinCgroups(script)
	return s.become(script)
}

// checkPropagation makes sure that a mask which init mounts later shows here too.
func checkPropagation() error {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return fmt.Errorf("hides the mount table (%w)", err)
	}
	for line := range strings.Lines(string(table)) {
		// The fields are the id, the parent, the device, the root, the mount point, the
		// options, and then the peers.
		fields := strings.Fields(line)
		if len(fields) > 6 && fields[6] == "-" && fields[4] != "/" && !policy.Within(fields[4], "/dev") {
			return fmt.Errorf("cuts %s off from the sandbox's guards", fields[4])
		}
	}
	return nil
}

// become runs a script, confines this process and executes the command.
func (s *sandbox) become(script *spawn.Script) error {
	tell(reportsFD, protocol.Report{Started: &protocol.Started{}})
	s.settleIn(script)
	s.seal(script)
	return s.tryCommand(func(program string, args, env []string) error {
		// A second try finds the process confined already.
		defer func() { script = new(spawn.Script) }()
		script.Exec(program, args, env)
		return script.Become()
	})
}
