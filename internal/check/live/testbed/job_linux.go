// Package testbed tries accesses in a real sandbox on a simulated host, and reports what
// the kernel did. It does not know what the results should be.
//
// The simulated host is a process with its own mount and network namespaces. Its root is a
// tmpfs of fixture files, and every address is routed to its own loopback, where mock
// servers listen. So even a sandbox that enforced nothing could not change a real file or
// reach a real host.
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

// These are the testbed's own files.
const (
	OwnDir     = "/.sbxc-live"
	ProberDir  = OwnDir + "/bin"
	ProberPath = ProberDir + "/sbxc-prober"
	StateDir   = OwnDir + "/state"
)

// processName is the argv[0] under which the binary runs as a testbed.
const processName = "sbxc-testbed"

// Kind is the type of a fixture.
type Kind string

// These are the kinds. A File is a copy of the prober, so it can be executed. A HostFile
// is mounted from the real host, and cannot be changed.
const (
	File     Kind = "file"
	Dir      Kind = "directory"
	Socket   Kind = "socket"
	HostFile Kind = "real"
)

// Job is one sandbox and what to try in it.
type Job struct {
	// Bundle must let ProberPath be executed.
	Bundle *bundle.Bundle
	Layout policy.Layout
	// Fixtures are keyed by paths without symbolic links, and include all parent directories.
	Fixtures map[string]Kind
	// Contents replaces the content of some files.
	Contents map[string]string
	// HostFiles maps each HostFile path, except /proc, to its path on the real host.
	HostFiles map[string]string
	// Env is the caller's environment.
	Env     []string
	Resolve map[string][]netip.Addr
	// Forbidden lists the system calls that probes must not use.
	Forbidden []string
	Probes    []Probe
	Way       Way

	// ParentNamespaces identifies the namespaces that the testbed must not be in.
	ParentNamespaces [2]string
}

// Probe is one access to try.
type Probe struct {
	// Access has an absolute path, if it has one.
	Access policy.Access
	// Kind is the type of file to create, if the path does not exist in the sandbox.
	Kind Kind
	// ListsDir makes an empty directory that is not the host's count as a denied read. Otherwise it could
	// not be told from scratch.
	ListsDir bool
	// Attempts are the ways to try a network access. It is allowed if any one succeeds.
	Attempts []Attempt
	// Value is the string whose presence shows that a variable or a secret was passed. For a write, it
	// is the content to put in place, if that matters.
	Value string
}

// Attempt is one connection to a mock server.
type Attempt struct {
	// Request names the host and port. It is sent if Protocol is [policy.HTTP], or if
	// its verb is [policy.Publish].
	Request  policy.Access
	Protocol policy.Protocol
	// TLS is true if Request is sent inside TLS.
	TLS bool
	// Server is the mock server's address.
	Server netip.Addr
}

// Result is what the kernel did with a [Probe].
type Result struct {
	// Effect is empty if the probe could not be made.
	Effect policy.Effect
	// ReachedHost is true if the probe reached a fixture, and not the sandbox's private file.
	ReachedHost bool
	// Detail is the evidence, or the reason why there is none.
	Detail string
	// Fault is true if the probe failed although it should have been possible.
	Fault bool
}

// Refusal is the runner's reason for not starting the sandbox.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// report is what a testbed process prints.
type report struct {
	Results []Result
	Refusal Refusal
}

// Run returns a result for each probe of a job. The program must have called [Init].
func Run(ctx context.Context, job Job) ([]Result, error) {
	job.ParentNamespaces = namespaces()
	input, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	output, err := launch(ctx, input, os.Geteuid() != 0)
	// Root in a container may have no privileges until it is in a user namespace.
	if errors.Is(err, unix.EPERM) && os.Geteuid() == 0 {
		output, err = launch(ctx, input, true)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot set up the simulated host: %w; sbxc doctor shows what this machine lacks", err)
	}
	var r report
	if err := json.Unmarshal(output, &r); err != nil {
		return nil, fmt.Errorf("reading the testbed's report: %w", err)
	} else if r.Refusal != "" {
		return nil, r.Refusal
	}
	return r.Results, nil
}

func launch(ctx context.Context, input []byte, userNamespace bool) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args, cmd.Env, cmd.Stdin, cmd.Stderr = []string{processName}, []string{}, bytes.NewReader(input), &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	if attr := cmd.SysProcAttr; userNamespace {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	// The kernel sends Pdeathsig when the forking thread exits, so that thread must stay alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := cmd.Output()
	if err != nil && stderr.Len() > 0 {
		err = errors.New(strings.TrimSpace(stderr.String()))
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
