package runner

// Runtime is an OCI runtime that runs the command inside the sandbox's namespaces.
type Runtime string

// The runtimes. Runsc is gVisor.
const (
	Runc  Runtime = "runc"
	Crun  Runtime = "crun"
	Runsc Runtime = "runsc"
)
