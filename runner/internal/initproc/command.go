package initproc

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// startWorkload returns the id of the process whose end is the end of the run.
func (s *sandbox) startWorkload() (pid int, err error) {
	switch guest := s.launch.Guest; {
	case guest.OCI():
		pid, err = s.startRuntime()
	case guest != nil:
		pid, err = s.startEngine()
	default:
		err = s.tryCommand(func(program string, args, env []string) (err error) {
			pid, err = s.startConfined(program, args, env)
			return err
		})
	}
	for _, fd := range s.stdio {
		// Init keeps its terminal open, so that the end of the output is not a hang-up.
		if fd != s.stdio[0] || !s.launch.Terminal {
			unix.Close(fd)
		}
	}
	return pid, err
}

// tryCommand finds the command and has it executed, as execvp does.
func (s *sandbox) tryCommand(execute func(program string, args, env []string) error) error {
	args, env := s.launch.Args, s.launch.Env
	program, err := s.lookUp(args[0], env)
	if err != nil {
		return err
	}
	// A file of no known format is a shell script.
	if err = execute(program, args, env); errors.Is(err, unix.ENOEXEC) && s.launch.Files.Programs == nil {
		err = execute("/bin/sh", append([]string{"sh", program}, args[1:]...), env)
	}
	failed, ok := errors.AsType[*spawn.Error](err)
	if !ok {
		return err
	}
	failure := &protocol.Failure{Errno: failed.Errno, Message: err.Error(), Program: program}
	switch {
	case failed.Step == spawn.StepExec:
		failure.Stage = protocol.StageExec
	case failed.Step == stepJoinCgroup, failed.Step == spawn.StepClone && s.unified >= 0:
		failure.Stage = protocol.StageCgroup
	}
	return failure
}

// startConfined starts a program with the standard streams and any further descriptors.
func (s *sandbox) startConfined(program string, args, env []string, further ...int) (int, error) {
	script := new(spawn.Script)
	s.joinCgroups(script)
	script.Call("enter a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	defer script.Inherit(append(s.stdio[:3:3], further...)...)()
	script.Call("start a process group", unix.SYS_SETPGID, 0, 0)
	if s.launch.Terminal {
		if err := takeTerminal(s.stdio[0]); err != nil {
			return 0, err
		}
		script.JoinForeground()
	}
	s.settleIn(script)
	s.traceMe(script)
	script.Call(stepDrop, unix.SYS_PRCTL, unix.PR_SET_SECUREBITS, secureBits)
	dropBoundingSet(script, lastCapability)
	s.seal(script)
	script.Exec(program, args, env)
	return script.Start(0, s.unified)
}

func takeTerminal(fd int) error {
	return os.NewSyscallError("taking the terminal", unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0))
}

// lookUp finds the command as the workload sees the files.
func (s *sandbox) lookUp(name string, env []string) (string, error) {
	directories := []string{""}
	if !strings.Contains(name, "/") {
		directories = nil
		for _, variable := range env {
			if list, ok := strings.CutPrefix(variable, "PATH="); ok {
				directories = strings.Split(list, ":")
			}
		}
	}
	for _, directory := range directories {
		program := name
		if directory != "" {
			program = path.Join(directory, name)
		}
		abs := program
		if !path.IsAbs(abs) {
			abs = s.launch.Dir + "/" + program
		}
		var stat unix.Stat_t
		if unix.Stat(abs, &stat) == nil && (strings.Contains(name, "/") || stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0) {
			return program, nil
		}
	}
	return "", &protocol.Failure{Stage: protocol.StageLookup, Message: name + " was not found"}
}
