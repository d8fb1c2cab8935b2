package runner

// kernelPrograms are the eBPF programs of one sandbox.
type kernelPrograms struct{}

// loadPrograms begins before init starts, and reports whether the sandbox needs a
// cgroup v2 folder for them.
func (s *Sandbox) loadPrograms() bool { return false }

// attachPrograms runs once the cgroups are made and the files planned, and before
// the launch is sent.
func (s *Sandbox) attachPrograms() error { return nil }

// closePrograms runs once the sandbox is gone, whether or not it started.
func (s *Sandbox) closePrograms() {}
