// Package oci says how an OCI runtime is called, and what it is asked for. The runtime
// works inside the sandbox's own namespaces, on the file tree that init has built, so
// the guards, the proxy and the quotas are those of any other run.
package oci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Names in the stage.
const (
	ConfigFile = "config.json"
	PIDFile    = "pid"
	LogFile    = "log"
	ReportsDir = "reports"
)

func staged(name string) string { return path.Join(rootfs.RuntimeStage, name) }

// Command returns the runtime's command line. Passed counts the descriptors that go to
// the container beside the standard streams.
func Command(guest *protocol.Guest, passed int) []string {
	command := []string{guest.Runtime, "--root", staged("state"), "--log", staged(LogFile), "--log-format", "json"}
	run := []string{"run", "--detach", "--bundle", rootfs.RuntimeStage, "--pid-file", staged(PIDFile)}
	switch guest.Engine {
	case protocol.Runsc:
		command = append(command, "--rootless", "--ignore-cgroups", "--network="+map[bool]string{true: "host", false: "none"}[guest.HostNetwork])
		if guest.HostSockets {
			command = append(command, "--host-uds=open")
		}
		return slices.Concat(command, run, []string{"sandbox"})
	case protocol.Crun:
		command = append(command, "--cgroup-manager=disabled")
	default:
		command = append(command, "--rootless=true")
	}
	return slices.Concat(command, run, []string{"--no-new-keyring", "--preserve-fds", strconv.Itoa(passed), "sandbox"})
}

// LastError returns the last message in a runtime's log.
func LastError(log []byte) string {
	var entry struct{ Msg string }
	for decoder := json.NewDecoder(bytes.NewReader(log)); decoder.Decode(&entry) == nil; {
	}
	return cmp.Or(entry.Msg, "it gave no reason")
}

// Config returns the config.json of a container that runs a command.
func Config(launch *protocol.Launch, command []string) ([]byte, error) {
	spec := &specs.Spec{
		Version:  "1.0.2",
		Hostname: protocol.Hostname,
		Root:     &specs.Root{Path: rootfs.RuntimeTree},
		Process:  &specs.Process{Args: command, Cwd: "/", NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{}},
		Linux: &specs.Linux{
			RootfsPropagation: "rslave",
			Namespaces:        []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.UTSNamespace}, {Type: specs.IPCNamespace}},
		},
	}
	if launch.Guest.Engine == protocol.Runsc {
		forVisor(spec, launch)
	} else {
		// A runtime makes no devices of its own in a /dev that is bound.
		spec.Mounts = []specs.Mount{bind(rootfs.RuntimeTree+"/dev", "/dev")}
	}
	// crun cuts a new namespace off from the masks that the watcher mounts later.
	if launch.Guest.Engine == protocol.Crun {
		spec.Linux.Namespaces, spec.Linux.RootfsPropagation = spec.Linux.Namespaces[1:], ""
	}
	return json.Marshal(spec)
}

func bind(source, destination string, options ...string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: destination, Options: append([]string{"rbind"}, options...)}
}

// forVisor repeats the mounts, since gVisor checks noexec itself, and caches what is
// not a mount of its own. Its /proc, /sys and devices are its own.
func forVisor(spec *specs.Spec, launch *protocol.Launch) {
	// The guest needs these to hide itself and to drop them for good.
	held := []string{"CAP_SYS_ADMIN", "CAP_SETPCAP"}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: held, Effective: held, Permitted: held}
	spec.Process.Terminal = launch.Terminal
	spec.Root.Readonly = true
	spec.Mounts = []specs.Mount{
		{Type: "proc", Source: "proc", Destination: "/proc"},
		bind(rootfs.RuntimeTree+protocol.GuestDir, protocol.GuestDir, "ro"),
		bind(staged(ReportsDir), protocol.GuestReports),
	}
	for _, m := range launch.Files.Mounts {
		real := m.Backing == policy.BackedByHost || m.Backing == policy.BackedByState || m.Backing == policy.BackedByScratch
		if !real || m.Devices || m.Closed || m.System && m.Backing == policy.BackedByHost && policy.Within(m.Path, "/sys") {
			continue
		}
		options := []string{"nosuid", "nodev"}
		if !m.Rights.Has(policy.MayWrite) || m.Special {
			options = append(options, "ro")
		}
		if !m.Rights.Has(policy.MayExecute) {
			options = append(options, "noexec")
		}
		spec.Mounts = append(spec.Mounts, bind(rootfs.RuntimeTree+m.Path, m.Path, options...))
	}
}
