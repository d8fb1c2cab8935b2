package gvisor

import (
	"path"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/backend/oci"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// gVisor passes on no descriptor but the standard streams, so the guest reports in a file.
const (
	reportsDir, reportsFile = "reports", "reports"
	guestReportsDir         = protocol.GuestDir + "/" + reportsDir
	reportsPollInterval     = 2 * time.Millisecond
)

// Start starts gVisor inside the cgroups, and waits until the command is running.
func (Backend) Start(s *backend.Sandbox) (backend.Started, error) {
	spec, err := guest.SpecOf[config](s.Launch)
	if err != nil {
		return backend.Started{}, err
	}
	pid, err := startGuest(s, spec, roleInit)
	if err != nil {
		return backend.Started{}, err
	}
	reports := func() protocol.Report {
		return guest.MergeReports(s.Root.ReadRuntimeFile(path.Join(reportsDir, reportsFile)))
	}
	for ; ; time.Sleep(reportsPollInterval) {
		exited := hasExited(pid)
		if got := reports(); exited || got.Started != nil || got.Failed != nil {
			return backend.Started{
				PID: pid, Outcome: func() *protocol.Ended { return reports().Ended }, Tries: func() *protocol.NetworkTries { return reports().Tries },
			}, guest.StartError(got, name)
		}
	}
}

// startGuest returns gVisor's process.
func startGuest(s *backend.Sandbox, spec *guest.Spec[config], role string) (int, error) {
	if err := s.Root.MakeRuntimeDir(reportsDir); err != nil {
		return 0, err
	}
	return oci.Invocation{
		Program: spec.Config.Program, GlobalFlags: flags(spec.Config), Spec: containerSpec(s.Launch, spec.CommandWith(role)), InCgroups: true,
	}.Run(s)
}

// hasExited does not reap the child.
func hasExited(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil || info.Signo != 0
}

func flags(c config) []string {
	network := "--network=none"
	if c.HostNetwork {
		network = "--network=host"
	}
	list := []string{"--rootless", "--ignore-cgroups", network}
	if c.HostSockets {
		list = append(list, "--host-uds=open")
	}
	return list
}

// containerSpec lists the sandbox's mounts again, because gVisor checks noexec itself and
// caches whatever is not a mount of its own. It provides its own /proc, /sys and devices.
func containerSpec(launch *protocol.Launch, command []string) *specs.Spec {
	spec := oci.NewSpec(command)
	// The guest needs these to unmount its own files, to drop the bounding set and to answer DNS queries.
	held := []string{"CAP_SYS_ADMIN", "CAP_SETPCAP", "CAP_NET_BIND_SERVICE"}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: held, Effective: held, Permitted: held}
	spec.Process.Terminal = launch.Process.Terminal
	spec.Root.Readonly = true
	spec.Mounts = []specs.Mount{
		{Type: "proc", Source: "proc", Destination: "/proc"},
		oci.Bind(rootfs.RuntimeTree+protocol.GuestDir, protocol.GuestDir, "ro"),
		oci.Bind(path.Join(rootfs.RuntimeDir, reportsDir), guestReportsDir),
	}
	for _, m := range launch.Files.Mounts {
		holdsFiles := m.Backing == policy.BackedByHost || m.Backing == policy.BackedByState || m.Backing == policy.BackedByScratch
		if !holdsFiles || m.Devices || m.Closed || m.System && m.Backing == policy.BackedByHost && policy.Within(m.Path, "/sys") {
			continue
		}
		// gVisor cannot mount a socket, and finds it in the mount above.
		if m.Special && m.Rights.Has(policy.MayConnect) {
			continue
		}
		options := []string{"nosuid", "nodev"}
		if !m.Rights.Has(policy.MayWrite) || m.Special {
			options = append(options, "ro")
		}
		if !m.Rights.Has(policy.MayExecute) {
			options = append(options, "noexec")
		}
		spec.Mounts = append(spec.Mounts, oci.Bind(rootfs.RuntimeTree+m.Path, m.Path, options...))
	}
	return spec
}
