//go:build cgo

package seccomp

import (
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

type arguments [6]uint64

const (
	refused = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent  = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	allowed = unix.SECCOMP_RET_ALLOW
	killed  = unix.SECCOMP_RET_KILL_PROCESS
)

// expected restates the manual in plain Go, with the constants of x/sys. It shares no code
// with rulesFor.
func expected(v policy.SyscallVerdict, args arguments) uint32 {
	switch {
	case v.Action == policy.SyscallAbsent:
		return absent
	case v.Action == policy.SyscallAllowed && passes(v, args):
		return allowed
	}
	return refused
}

func passes(v policy.SyscallVerdict, args arguments) bool {
	namespaces := uint64(unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET)
	if v.Name == "unshare" {
		namespaces |= unix.CLONE_NEWTIME
	}
	switch v.Check {
	case policy.AnyArguments:
		return true
	case policy.NoNamespaces:
		return args[0]&namespaces == 0
	case policy.OnlyThreads:
		return args[0]&unix.CLONE_THREAD != 0
	case policy.OnlyPlainThreads:
		return args[0]&unix.CLONE_THREAD != 0 && args[0]&namespaces == 0
	case policy.CommonSockets:
		return slices.Contains([]uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6}, args[0]) ||
			args[0] == unix.AF_NETLINK && args[2] == unix.NETLINK_ROUTE
	case policy.UnixSockets:
		return args[0] == unix.AF_UNIX
	case policy.NoTyping:
		return uint32(args[1]) != unix.TIOCSTI && uint32(args[1]) != unix.TIOCLINUX
	case policy.NoSetID:
		return modeOf(v.Name, args)&(unix.S_ISUID|unix.S_ISGID) == 0
	case policy.OwnLimits:
		return args[0] == 0 || args[2] == 0
	case policy.SealedMemfd:
		return args[1]&unix.MFD_NOEXEC_SEAL != 0
	}
	panic("no oracle for " + v.Check)
}

func modeOf(name string, args arguments) uint64 {
	at, ok := map[string]int{
		"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2, "creat": 1, "open": 2, "openat": 3,
		"mkdir": 1, "mkdirat": 2, "mknod": 1, "mknodat": 2,
	}[name]
	if !ok {
		panic("no oracle for the mode of " + name)
	}
	if (name == "open" || name == "openat") && args[at-1]&(unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY) == 0 {
		return 0
	}
	return args[at]
}

// boundaryValues returns a value of each class that some check distinguishes, the values
// that differ from it by one bit, and each of those with extra high bits.
func boundaryValues() (values []uint64) {
	for small := range uint64(48) {
		values = append(values, small)
	}
	for _, base := range []uint64{0, unix.TIOCSTI, unix.TIOCLINUX, unix.CLONE_THREAD} {
		values = append(values, base)
		for bit := range 64 {
			values = append(values, base^1<<bit)
		}
	}
	for request := range uint64(32) {
		values = append(values, unix.TCGETS+request)
	}
	values = append(values, 0o644, 0o4755, 0o2755, 0o6755, 0o1777, unix.O_CREAT|unix.O_WRONLY, unix.O_TMPFILE|unix.O_RDWR, unix.TIOCGPTN)
	for _, value := range slices.Clone(values) {
		values = append(values, value|0xffffffff<<32, value|1<<32)
	}
	return values
}

// argumentClasses returns every boundary value in every position that a check reads,
// combined with each value that selects a branch of a two-argument check.
func argumentClasses() (classes []arguments) {
	for _, value := range boundaryValues() {
		for at := range 4 {
			for _, other := range []uint64{0, unix.AF_NETLINK, unix.O_CREAT, unix.O_TMPFILE, 0o4000, 0o2000} {
				args := arguments{other, other, other, other}
				args[at] = value
				classes = append(classes, args)
			}
		}
	}
	return classes
}

func randomPolicy(r *rand.Rand) *policy.Policy {
	p := &policy.Policy{Name: "random"}
	if r.IntN(2) == 0 {
		p.Capabilities = []policy.CapabilityRule{{Name: policy.SpawnProcess}}
	}
	if r.IntN(2) == 0 {
		p.Programs = []policy.Program{}
	}
	names := policy.SyscallNames()
	pick := func() policy.SyscallRule {
		name := names[r.IntN(len(names))]
		switch r.IntN(4) {
		case 0:
			name = policy.SyscallGroup(name)
		case 1:
			special := []string{"@namespaces", "unshare", "setns", "fork", "clone3", "fchmodat2", "openat2", "setxattr", "@mount"}
			name = special[r.IntN(len(special))]
		}
		return policy.SyscallRule{Name: name}
	}
	for range r.IntN(20) {
		p.Syscalls.Allow = append(p.Syscalls.Allow, pick())
	}
	for range r.IntN(6) {
		alone := policy.Policy{Syscalls: policy.Syscalls{Deny: []policy.SyscallRule{pick()}}}
		if _, err := alone.SyscallFilter(); err == nil {
			p.Syscalls.Deny = append(p.Syscalls.Deny, alone.Syscalls.Deny...)
		}
	}
	return p
}
