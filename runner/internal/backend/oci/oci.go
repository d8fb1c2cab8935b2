// Package oci is the back end for runc and crun. The runtime works inside the sandbox's
// own namespaces, on the file tree that init has built, so the guards, the egress proxy
// and the quotas are those of any other run.
package oci

import (
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Backend implements [backend.Backend] for one runtime.
type Backend struct {
	name string
	// noCgroupsFlag stops the runtime from making cgroups, which are the supervisor's to make.
	noCgroupsFlag string
	// hideCgroups is for a runtime that refuses hybrid cgroups even when it makes none.
	hideCgroups bool
	// shareMounts is for a runtime whose new mount namespace would not receive the masks
	// that the watcher mounts later.
	shareMounts bool
}

// The runtimes.
var (
	Runc = Backend{name: "runc", noCgroupsFlag: "--rootless=true"}
	Crun = Backend{name: "crun", noCgroupsFlag: "--cgroup-manager=disabled", hideCgroups: true, shareMounts: true}
)

type config struct{ Program string }

// Traits implements [backend.Backend].
func (b Backend) Traits() backend.Traits {
	return backend.Traits{Name: b.name, Isolation: policy.Process, Runtime: true, MapToRoot: true}
}

// Budget returns the policy's limit, since the runtime stays outside the cgroups.
func (Backend) Budget(_ policy.QuotaName, limit int64) int64 { return limit }

// Check implements [backend.Backend].
func (b Backend) Check(r backend.Request) ([]byte, error) {
	program, err := CheckRuntime(b.name, r)
	return protocol.Encode(&config{program}), err
}

// Prepare implements [backend.Backend].
func (b Backend) Prepare(launch *protocol.Launch) error {
	c, err := protocol.Decode[config](launch.Backend.Config)
	if err != nil {
		return err
	}
	PrepareFiles(&launch.Files)
	launch.Files.HideCgroups = b.hideCgroups
	return guest.Install(launch, *c, guest.Hidden)
}

// Start has the runtime start the guest, and waits until that has executed the command.
func (b Backend) Start(s *backend.Sandbox) (backend.Started, error) {
	cgroupFiles, err := openCgroupFiles(s)
	if err != nil {
		return backend.Started{}, err
	}
	pid, err := b.startGuest(s, strconv.Itoa(len(cgroupFiles)), append([]int{s.Handles.Landlock}, cgroupFiles...))
	return backend.Started{PID: pid}, err
}

// startGuest returns the container's process once that has reported. It inherits the descriptors after its reports pipe.
func (b Backend) startGuest(s *backend.Sandbox, argument string, inherited []int) (int, error) {
	spec, err := guest.SpecOf[config](s.Launch)
	if err != nil {
		return 0, err
	}
	reports, err := guest.NewPipe()
	if err != nil {
		return 0, err
	}
	extra := append([]int{reports.WriteEnd}, inherited...)
	pid, err := Invocation{
		Program: spec.Config.Program, GlobalFlags: []string{b.noCgroupsFlag},
		RunFlags: []string{"--no-new-keyring", "--preserve-fds", strconv.Itoa(len(extra))},
		Spec:     b.containerSpec(spec.CommandWith(argument)), Extra: extra,
	}.Run(s)
	if err != nil {
		return 0, err
	}
	return pid, guest.StartError(reports.Collect(), b.name)
}

// openCgroupFiles returns the files through which the guest joins the cgroups.
func openCgroupFiles(s *backend.Sandbox) ([]int, error) {
	files := slices.Clone(s.Handles.CgroupTasks)
	if s.Handles.CgroupDir < 0 {
		return files, nil
	}
	procs, err := unix.Openat(s.Handles.CgroupDir, "cgroup.procs", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &protocol.Failure{Stage: protocol.StageCgroup, Message: err.Error()}
	}
	return append(files, procs), nil
}

func (b Backend) containerSpec(command []string) *specs.Spec {
	spec := NewSpec(command)
	// A runtime creates no devices of its own in a /dev that is a bind mount.
	spec.Mounts = []specs.Mount{Bind(rootfs.RuntimeTree+"/dev", "/dev")}
	// The container stays in the sandbox's IPC namespace, where the watchdog counts the shared segments.
	spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool {
		return n.Type == specs.IPCNamespace || n.Type == specs.MountNamespace && b.shareMounts
	})
	if b.shareMounts {
		spec.Linux.RootfsPropagation = ""
	}
	return spec
}
