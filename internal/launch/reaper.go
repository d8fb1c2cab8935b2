//go:build linux

package launch

import "golang.org/x/sys/unix"

// initialPIDNamespace is the inode number that the kernel reserves for the initial PID
// namespace, PROC_PID_INIT_INO.
const initialPIDNamespace = 0xEFFFFFFC

// orphansAreReaped reports whether this process may exit before a sandbox's init has. A
// machine's process 1 reaps orphans. A container's may be sleep, which would leave a zombie
// for every run.
func orphansAreReaped() bool {
	var namespace unix.Stat_t
	return unix.Stat("/proc/self/ns/pid", &namespace) == nil && namespace.Ino == initialPIDNamespace
}
