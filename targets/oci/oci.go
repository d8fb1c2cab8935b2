// Package oci exports a policy as the config.json of an OCI runtime bundle.
package oci

import (
	"cmp"
	"fmt"
	"path"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/gaps"
	"github.com/sbxc/sbxc/targets/internal/mounts"
	"github.com/sbxc/sbxc/targets/seccomp"
)

// Export returns config.json.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	rec, err := gaps.NewForHost(p, o)
	if err != nil {
		return nil, err
	}
	rootfs := cmp.Or(o.Rootfs, "rootfs")
	if path.IsAbs(rootfs) && (policy.Within(rec.Layout.Home, path.Clean(rootfs)) || policy.Within(rec.Layout.Workspace, path.Clean(rootfs))) {
		return nil, fmt.Errorf("the workload can read the whole root file system, and %s contains the workspace or the home directory; name an unpacked image instead", rootfs)
	}
	filter, err := seccomp.Profile(p)
	if err != nil {
		return nil, err
	}
	plan := mounts.Arrange(rec, mounts.Target{
		Image:   true,
		MaskGap: gaps.MasksOnlyAtLaunch,
		LinkGap: "the runtime follows a symbolic link at a granted path",
	})
	container.RecordCommonGaps(rec, policy.Process)
	rec.Quotas(false, policy.QuotaMemory, policy.QuotaCPU, policy.QuotaProcesses, policy.QuotaOpenFiles, policy.QuotaFileSize, policy.QuotaScratch)
	rec.EgressDropped("the container has only its own loopback")
	rec.ListenDropped("the container has only its own loopback")
	rec.EnvPassDropped()
	user := o.RunAs()
	rec.Note("the image is unpacked in %s, and user %d:%d of the host runs the workload", rootfs, user.UID, user.GID)
	rec.Note(container.CoreDumpNote)

	text, err := bundle.EncodeJSON(specs.Spec{
		Version:  "1.0.2",
		Hostname: "sandbox",
		Root:     &specs.Root{Path: rootfs, Readonly: true},
		Process:  process(rec, plan, o.Command),
		Mounts:   mountsOf(plan),
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.UserNamespace}, {Type: specs.MountNamespace}, {Type: specs.PIDNamespace}, {Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.CgroupNamespace},
			},
			// runc requires root in the mapping. This root has no capabilities.
			UIDMappings:   []specs.LinuxIDMapping{{HostID: user.UID, Size: 1}},
			GIDMappings:   []specs.LinuxIDMapping{{HostID: user.GID, Size: 1}},
			Resources:     resources(p),
			Seccomp:       filter,
			MaskedPaths:   append([]string{"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/scsi", "/proc/timer_list"}, plan.Denied...),
			ReadonlyPaths: plan.Protected,
		},
	})
	if err != nil {
		return nil, err
	}
	return rec.Result(export.File{Name: "config.json", Content: text}), nil
}

func process(rec *gaps.Recorder, plan *mounts.Plan, command []string) *specs.Process {
	if len(command) == 0 {
		command = []string{"sh"}
	}
	process := &specs.Process{Args: command, Cwd: rec.Layout.Workspace, Capabilities: &specs.LinuxCapabilities{}, NoNewPrivileges: true}
	for _, v := range rec.Variables(append(plan.BaseVariables(), gaps.Variable{Name: "PATH", Value: container.Path})...) {
		process.Env = append(process.Env, v.Name+"="+v.Value)
	}
	limit := func(kind string, name policy.QuotaName) {
		if value, limited := container.Limit(rec.Policy, name); limited {
			process.Rlimits = append(process.Rlimits, specs.POSIXRlimit{Type: kind, Hard: uint64(value), Soft: uint64(value)})
		}
	}
	limit("RLIMIT_NOFILE", policy.QuotaOpenFiles)
	limit("RLIMIT_FSIZE", policy.QuotaFileSize)
	process.Rlimits = append(process.Rlimits, specs.POSIXRlimit{Type: "RLIMIT_CORE", Hard: container.CoreLimit, Soft: container.CoreLimit})
	return process
}

func resources(p *policy.Policy) *specs.LinuxResources {
	r := &specs.LinuxResources{}
	if bytes, limited := container.Limit(p, policy.QuotaMemory); limited {
		// Swap is the limit on memory and swap together.
		r.Memory = &specs.LinuxMemory{Limit: &bytes, Swap: &bytes}
	}
	if quota, period, limited := container.CPU(p); limited {
		r.CPU = &specs.LinuxCPU{Quota: &quota, Period: new(uint64(period))}
	}
	if count, limited := container.Limit(p, policy.QuotaProcesses); limited {
		r.Pids = &specs.LinuxPids{Limit: &count}
	}
	return r
}

func mountsOf(plan *mounts.Plan) []specs.Mount {
	list := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"ro", "nosuid", "nodev", "noexec"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"ro", "nosuid", "noexec", "mode=755", "size=65536"}},
		{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"}},
	}
	size := plan.ScratchSize()
	for _, m := range plan.Mounts {
		flags := []string{"nosuid", "nodev"}
		if !m.Writable() {
			flags = append(flags, "ro")
		}
		if !m.Executable() {
			flags = append(flags, "noexec")
		}
		entry := specs.Mount{Destination: m.Path, Type: "tmpfs", Source: "tmpfs", Options: flags}
		switch {
		case m.Kind == mounts.Bind:
			entry.Type, entry.Source, entry.Options = "bind", m.Path, []string{"rbind"}
			// The form with an r prefix also applies to the mounts beneath the path.
			for _, flag := range flags {
				entry.Options = append(entry.Options, flag, "r"+flag)
			}
		case m.Kind == mounts.Scratch && size > 0:
			entry.Options = append(flags, fmt.Sprintf("size=%d", size))
		}
		list = append(list, entry)
	}
	return list
}
