package wire

// Trace asks init to watch the workload's system calls.
type Trace struct{}

// Traced is what init saw.
type Traced struct{}

// Staged says where a mount's writes go.
type Staged struct{}
