// Package landlock builds the Landlock ruleset, which repeats the rights of the mounts and
// adds those that a mount cannot express. It makes the system calls itself, because the
// ruleset is applied in a child between fork and exec, where go-landlock cannot run.
package landlock

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// The Landlock ABI versions that introduced each check.
const (
	// TruncateABI checks truncation.
	TruncateABI = 3
	// DeviceABI checks ioctl on devices.
	DeviceABI = 5
	// scopeABI keeps signals and abstract Unix sockets from reaching outside the sandbox.
	scopeABI = 6
	// SocketABI checks connections to Unix sockets by path.
	SocketABI = 9
)

// ABI returns the kernel's Landlock version, or zero if it has none.
func ABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

const (
	read = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// REFER allows linking or moving a file to another directory. A move also needs a REMOVE
	// right.
	write = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	remove = unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR
	// fileRights are the only rights that the kernel accepts in a rule for a file that is not
	// a directory.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
)

// handledRights returns every file system right that an ABI version supports.
func handledRights(abi int) uint64 {
	handled := uint64(unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1)
	for _, added := range [...]struct {
		abi   int
		right uint64
	}{
		{2, unix.LANDLOCK_ACCESS_FS_REFER},
		{TruncateABI, unix.LANDLOCK_ACCESS_FS_TRUNCATE},
		{DeviceABI, unix.LANDLOCK_ACCESS_FS_IOCTL_DEV},
		{SocketABI, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX},
	} {
		if abi >= added.abi {
			handled |= added.right
		}
	}
	return handled
}

// Ruleset denies every file system right that none of its rules allows.
type Ruleset struct {
	// FD is the descriptor to pass to landlock_restrict_self(2).
	FD      int
	handled uint64
}

// New creates an empty ruleset.
func New() (*Ruleset, error) {
	abi := ABI()
	attr := unix.LandlockRulesetAttr{Handled_access_fs: handledRights(abi)}
	if abi >= scopeABI {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return &Ruleset{FD: int(fd), handled: attr.Handled_access_fs}, nil
}

// Allow grants rights on the file that fd refers to, or on the directory and everything
// beneath it. The right to write includes ioctl on devices.
func (r *Ruleset) Allow(fd int, rights policy.Rights, file bool) error {
	var access uint64
	for _, m := range [...]struct {
		right  policy.Rights
		access uint64
	}{
		{policy.MayRead, read},
		{policy.MayWrite, write | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV},
		{policy.MayDelete, remove},
		{policy.MayExecute, unix.LANDLOCK_ACCESS_FS_EXECUTE},
		{policy.MayConnect, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX},
	} {
		if rights.Has(m.right) {
			access |= m.access
		}
	}
	if access &= r.handled; file {
		access &= fileRights
	}
	if access == 0 {
		return nil
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.FD), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_add_rule", errno)
	}
	return nil
}

// AllowReopening lets the workload reopen a standard stream through a path such as
// /dev/stdout, with no more access than the descriptor already has.
func (r *Ruleset) AllowReopening(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	rights := policy.MayRead | policy.MayWrite
	switch flags & unix.O_ACCMODE {
	case unix.O_RDONLY:
		rights = policy.MayRead
	case unix.O_WRONLY:
		rights = policy.MayWrite
	}
	// Pipes and sockets have no path, and need no rule.
	if err := r.Allow(fd, rights, true); !errors.Is(err, unix.EBADFD) {
		return err
	}
	return nil
}
