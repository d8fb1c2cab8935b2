package container

// CoreLimit is the RLIMIT_CORE at which the kernel starts no piped handler of kernel.core_pattern, and writes
// no core file. A limit of 0 does not stop the handler.
const CoreLimit = 1

// CoreDumpNote says what CoreLimit leaves open.
const CoreDumpNote = "a crash gives the workload's memory to the host's core dump handler if kernel.core_pattern names a socket, " +
	"or if the workload lowers RLIMIT_CORE from 1 to 0"
