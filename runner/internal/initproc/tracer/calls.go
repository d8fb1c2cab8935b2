package tracer

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// call is a system call of one thread.
type call struct {
	tid          int
	arch, number uint32
	name         string
	args         [6]uint64
	errno        syscall.Errno
	// program is the path that was passed to execve. It is read at entry, because a successful
	// execve replaces the memory that holds it.
	program string
}

// operand is a file that a call names, and what the call does to it.
type operand struct {
	// dir and path are the indexes of the directory descriptor and the path among the
	// arguments, or noArg.
	dir, path int
	verb      policy.Verb
	flags     protocol.AccessFlags
}

const noArg = -1

// operands returns the files of a call other than execve and connect.
func (c *call) operands() []operand {
	one := func(dir, path int, verb policy.Verb, flags protocol.AccessFlags) []operand {
		return []operand{{dir, path, verb, flags}}
	}
	const creates = protocol.Creates | protocol.OnLink
	switch c.name {
	case "open":
		return openOperands(noArg, 0, c.args[1])
	case "openat":
		return openOperands(0, 1, c.args[2])
	case "creat":
		return openOperands(noArg, 0, unix.O_CREAT)
	case "stat", "access", "chdir":
		return one(noArg, 0, policy.Read, protocol.Looks)
	case "lstat", "readlink":
		return one(noArg, 0, policy.Read, protocol.Looks|protocol.OnLink)
	case "faccessat", "faccessat2":
		return one(0, 1, policy.Read, protocol.Looks)
	case "newfstatat":
		return one(0, 1, policy.Read, protocol.Looks|followFlags(c.args[3]))
	case "statx":
		return one(0, 1, policy.Read, protocol.Looks|followFlags(c.args[2]))
	case "readlinkat":
		return one(0, 1, policy.Read, protocol.Looks|protocol.OnLink)
	case "mkdir":
		return one(noArg, 0, policy.Write, creates|protocol.MakesDir)
	case "mkdirat":
		return one(0, 1, policy.Write, creates|protocol.MakesDir)
	case "mknod":
		return one(noArg, 0, policy.Write, creates)
	case "mknodat":
		return one(0, 1, policy.Write, creates)
	case "symlink", "link":
		return one(noArg, 1, policy.Write, creates)
	case "symlinkat":
		return one(1, 2, policy.Write, creates)
	case "linkat":
		return one(2, 3, policy.Write, creates)
	case "truncate", "chmod", "chown", "utime", "utimes", "setxattr", "removexattr":
		return one(noArg, 0, policy.Write, 0)
	case "lchown", "lsetxattr", "lremovexattr":
		return one(noArg, 0, policy.Write, protocol.OnLink)
	case "fchmod", "fchown", "fsetxattr", "fremovexattr":
		return one(0, noArg, policy.Write, 0)
	case "fchmodat", "futimesat":
		return one(0, 1, policy.Write, 0)
	case "fchmodat2", "utimensat":
		return one(0, 1, policy.Write, followFlags(c.args[3]))
	case "fchownat":
		return one(0, 1, policy.Write, followFlags(c.args[4]))
	case "unlink", "rmdir":
		return one(noArg, 0, policy.Delete, protocol.OnLink)
	case "unlinkat":
		return one(0, 1, policy.Delete, protocol.OnLink)
	case "rename":
		return []operand{{noArg, 0, policy.Delete, protocol.OnLink}, {noArg, 1, policy.Write, creates}}
	case "renameat", "renameat2":
		return []operand{{0, 1, policy.Delete, protocol.OnLink}, {2, 3, policy.Write, creates}}
	case "mmap":
		if c.args[2]&unix.PROT_EXEC != 0 && c.args[3]&unix.MAP_ANONYMOUS == 0 {
			return one(4, noArg, policy.Exec, protocol.Maps)
		}
	}
	return nil
}

func openOperands(dir, path int, flags uint64) []operand {
	o := operand{dir: dir, path: path, verb: policy.Read}
	switch {
	case flags&unix.O_PATH != 0:
		o.flags = protocol.Looks
	case flags&unix.O_CREAT != 0:
		o.verb, o.flags = policy.Write, protocol.Creates
	case flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0:
		o.verb = policy.Write
	}
	if flags&unix.O_NOFOLLOW != 0 {
		o.flags |= protocol.OnLink
	}
	return []operand{o}
}

func followFlags(flags uint64) protocol.AccessFlags {
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		return protocol.OnLink
	}
	return 0
}

func (t *Tracer) onEntry(c *call) {
	switch c.name {
	case "execve":
		c.program = t.pathOf(c, operand{dir: noArg, path: 0})
	case "execveat":
		c.program = t.pathOf(c, operand{dir: 0, path: 1})
	}
}

func (t *Tracer) onExit(c *call) {
	t.reportObstacle(obstacleOf(c, t.filter))
	spawns := c.name == "fork" || c.name == "vfork" || c.name == "clone" && c.args[0]&unix.CLONE_THREAD == 0
	switch {
	case c.errno == unix.EPERM && t.filter.refuses(c):
		refused := &protocol.Traced{Verb: policy.Syscall, Call: c.name, Errno: c.errno}
		if spawns {
			refused.Verb = policy.Spawn
		}
		t.report(refused)
	case c.errno == 0 && t.seen == nil, c.errno != 0 && !mayBeRefusal(c.errno):
	case spawns:
		if c.errno == 0 && t.isNew(pathUse{verb: policy.Spawn}) {
			t.report(&protocol.Traced{Verb: policy.Spawn})
		}
	case c.program != "" && c.errno == 0:
		t.reportLoaded(c.tid, c.program)
	case c.program != "":
		t.reportExec(c.tid, c.program, c.errno)
	case c.name == "connect":
		t.reportConnect(c)
	default:
		for _, o := range c.operands() {
			t.reportPath(c.tid, pathUse{o.verb, o.flags, t.pathOf(c, o)}, c.errno)
		}
	}
}

// mayBeRefusal reports whether errno is one with which a mount, Landlock or the empty network
// namespace refuses a call.
func mayBeRefusal(errno syscall.Errno) bool {
	switch errno {
	case unix.ENOENT, unix.EACCES, unix.EPERM, unix.EROFS, unix.EBUSY, unix.EXDEV, unix.ENETUNREACH:
		return true
	}
	return false
}

func (t *Tracer) reportConnect(c *call) {
	address := readMemory(c.tid, c.args[1], min(int(uint32(c.args[2])), unix.SizeofSockaddrAny))
	if len(address) < 4 {
		return
	}
	var host []byte
	switch family := binary.NativeEndian.Uint16(address); {
	// An abstract socket has no path, and always belongs to the sandbox's own network
	// namespace.
	case family == unix.AF_UNIX && address[2] != 0:
		t.reportPath(c.tid, pathUse{verb: policy.ConnectUnix, path: t.absolutePath(c.tid, unix.AT_FDCWD, unix.ByteSliceToString(address[2:]))}, c.errno)
	case family == unix.AF_INET && len(address) >= unix.SizeofSockaddrInet4:
		host = address[4:8]
	case family == unix.AF_INET6 && len(address) >= unix.SizeofSockaddrInet6:
		host = address[8:24]
	}
	if addr, ok := netip.AddrFromSlice(host); ok && c.errno == unix.ENETUNREACH {
		t.report(&protocol.Traced{Verb: policy.Connect, Errno: c.errno, Address: netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(address[2:]))})
	}
}
