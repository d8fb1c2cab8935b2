package confine

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// kernel.core_pattern may send a core dump to a program or a socket of the host's, which stores it or
// uploads it. Neither obeys an RLIMIT_CORE of 0, and exec makes a process dumpable again.

// coreLimit is the RLIMIT_CORE at which fs/coredump.c starts no piped handler. It is also too small for a
// core file.
const coreLimit = 1

// WithholdCoreDumps keeps the memory of this process and its descendants, which include a runtime and
// gVisor, out of core dumps. It needs a writable /proc, and must come before PR_SET_DUMPABLE.
func WithholdCoreDumps() error {
	// This fails if the caller's hard limit is 0. The filter below still applies.
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: coreLimit, Max: coreLimit})
	// No limit stops a dump to a socket. An empty filter, which fork and exec keep, leaves out every mapping.
	// The workload cannot change it, because its /proc is read-only.
	fd, err := unix.Open("/proc/self/coredump_filter", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte("0"))
		unix.Close(fd)
	}
	// A kernel without the file writes no core dumps.
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("writing coredump_filter: %w", err)
	}
	return nil
}

// coreDumpsArePiped assumes that they are if the setting cannot be read.
func coreDumpsArePiped() bool {
	fd, err := unix.Open("/proc/sys/kernel/core_pattern", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	var first [1]byte
	_, err = unix.Read(fd, first[:])
	return err != nil || first[0] == '|'
}

// pinLimitFilter returns a seccomp filter that keeps a resource limit as it is. Lowering RLIMIT_CORE to 0 would
// start the piped handler again. Programs such as gpg lower it and exit if that fails, so the call succeeds
// without effect. The bundle's filter refuses every foreign architecture, and a change that names a process.
func pinLimitFilter(resource uint32) []unix.SockFilter {
	// load reads a word of struct seccomp_data. Both supported architectures are little-endian.
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	low := func(arg uint32) unix.SockFilter { return load(16 + 8*arg) }
	high := func(arg uint32) unix.SockFilter { return load(20 + 8*arg) }
	equals := func(value uint32, skipIfSo, skipIfNot uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: skipIfSo, Jf: skipIfNot}
	}
	ret := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	allow, pretend, refuse := ret(unix.SECCOMP_RET_ALLOW), ret(unix.SECCOMP_RET_ERRNO), ret(unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
	return []unix.SockFilter{
		load(0),
		// setrlimit(resource, new)
		equals(unix.SYS_SETRLIMIT, 0, 4), low(0), equals(resource, 0, 1), pretend, allow,
		// prlimit64(pid, resource, new, old)
		equals(unix.SYS_PRLIMIT64, 1, 0), allow,
		low(0), equals(0, 1, 0), allow,
		low(1), equals(resource, 1, 0), allow,
		low(2), equals(0, 0, 3), high(2), equals(0, 0, 1), allow,
		// A filter cannot fill in the old limit, so a call that asks for it must fail.
		low(3), equals(0, 0, 3), high(3), equals(0, 0, 1), pretend, refuse,
	}
}
