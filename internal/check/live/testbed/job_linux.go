// Package testbed tries accesses in a real sandbox on a make-believe machine, and says
// what the kernel did. It knows nothing of what the answers should be.
//
// The machine is a process with mount and network namespaces of its own. Its root is
// a file system in memory, full of stand-ins, and every address leads to its own
// loopback. So even a sandbox that held nothing back could change no real file and
// reach no real host.
package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// The stage's own files.
const (
	OwnDir     = "/.sbxc-live"
	ProberDir  = OwnDir + "/bin"
	ProberPath = ProberDir + "/sbxc-prober"
	StateDir   = OwnDir + "/state"
)

// processName is the name under which the binary runs as a stage.
const processName = "sbxc-stage"

// Kind is the type of a stand-in.
type Kind string

// The kinds. A File is a copy of the prober, so it can be executed. A Real file is the
// machine's, and cannot be changed.
const (
	File   Kind = "file"
	Dir    Kind = "directory"
	Socket Kind = "socket"
	Real   Kind = "real"
)

// Job is one sandbox and what to try in it.
type Job struct {
	// Bundle must let ProberPath be executed.
	Bundle *bundle.Bundle
	Layout policy.Layout
	// StandIns are keyed by paths without links, and include the directories above each.
	StandIns map[string]Kind
	// Texts replaces the content of some files.
	Texts map[string]string
	// Borrowed maps each Real path, but for /proc, to the machine's.
	Borrowed map[string]string
	// Env is the caller's environment.
	Env     []string
	Resolve map[string][]netip.Addr
	// Forbidden lists the system calls that probes must do without.
	Forbidden []string
	Probes    []Probe

	// Outside identifies the namespaces that the stage must not be in.
	Outside [2]string
}

// Probe is one access to try.
type Probe struct {
	// Access has an absolute path, if it has one.
	Access policy.Access
	// Kind is what its path should be, if the sandbox has to make it first.
	Kind Kind
	// Visits are the ways to try a network access. One that gets through is enough.
	Visits []Visit
	// Value is the text that shows that a variable or a secret got through.
	Value string
}

// Visit is one connection to a stand-in server.
type Visit struct {
	// Request names the host and port, and is sent if Speak is [policy.HTTP].
	Request policy.Access
	Speak   policy.Protocol
	// Server is where the stand-in listens.
	Server netip.Addr
}

// Answer is what the kernel did with a [Probe].
type Answer struct {
	// Effect is empty if the probe could not be made.
	Effect policy.Effect
	// Outside says that the file reached was the stage's, and not the sandbox's own.
	Outside bool
	// Detail is the evidence, or why there is none.
	Detail string
	// Fault says that the probe failed, where it should have been possible.
	Fault bool
}

// Refusal is the runner's reason for not starting the sandbox.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// report is what a stage prints.
type report struct {
	Answers []Answer
	Refusal Refusal
}

// Run returns an answer for each probe of a job. The program must have called [Init].
func Run(ctx context.Context, job Job) ([]Answer, error) {
	job.Outside = namespaces()
	input, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	output, err := launch(ctx, input, os.Geteuid() != 0)
	// Root in a container may have no privilege until it is in a user namespace.
	if errors.Is(err, unix.EPERM) && os.Geteuid() == 0 {
		output, err = launch(ctx, input, true)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot set up the stand-in machine: %w; sbxc doctor says what this one lacks", err)
	}
	var r report
	if err := json.Unmarshal(output, &r); err != nil {
		return nil, fmt.Errorf("the stand-in machine's answer: %w", err)
	} else if r.Refusal != "" {
		return nil, r.Refusal
	}
	return r.Answers, nil
}

func launch(ctx context.Context, input []byte, userNamespace bool) ([]byte, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args, cmd.Env, cmd.Stdin, cmd.Stderr = []string{processName}, []string{}, bytes.NewReader(input), &complaints
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	if attr := cmd.SysProcAttr; userNamespace {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	// The death signal follows the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := cmd.Output()
	if err != nil && complaints.Len() > 0 {
		err = errors.New(strings.TrimSpace(complaints.String()))
	}
	return output, err
}

// namespaces identifies this process's mount and network namespaces.
func namespaces() (ids [2]string) {
	for i, kind := range []string{"mnt", "net"} {
		ids[i], _ = os.Readlink("/proc/self/ns/" + kind)
	}
	return ids
}
