package protocol

import "github.com/sbxc/sbxc/runner/internal/host/initstart"

// Where a runtime or the WebAssembly engine stands between init and the workload,
// this binary runs once more, inside the file tree, as the guest.
const (
	GuestDir     = initstart.GuestDir
	GuestProgram = initstart.GuestProgram
	// GuestLaunch holds the encoded [Launch].
	GuestLaunch = GuestDir + "/launch"
	// GuestReports is the directory through which a guest under gVisor reports.
	GuestReports = GuestDir + "/reports"
	// GuestPins holds the copy of the tree that pins names, under a mask.
	GuestPins = GuestDir + "/pins"
)

// Engine is what stands between init and the workload.
type Engine string

// The engines. All but Wazero are OCI runtimes.
const (
	Runc   Engine = "runc"
	Crun   Engine = "crun"
	Runsc  Engine = "runsc"
	Wazero Engine = "wazero"
)

// Guest says how the workload starts when init does not start it itself.
type Guest struct {
	Engine Engine
	// Runtime is the host's path of the OCI runtime.
	Runtime string
	// Command starts the guest inside the file tree.
	Command []string

	// Watchdog holds the quotas that the guest enforces, since from outside the engine
	// cannot be told from the workload.
	Watchdog Watchdog
	// KeepFiles refuses every removal and rename, where Landlock cannot tell them apart.
	KeepFiles bool
	// HostNetwork and HostSockets open gVisor to the proxy, and to granted sockets.
	HostNetwork, HostSockets bool
}

// OCI reports whether a runtime starts the workload. The guest may be nil.
func (g *Guest) OCI() bool { return g != nil && g.Engine != Wazero }
