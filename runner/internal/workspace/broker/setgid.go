package broker

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The bundle's filter refuses every chmod with the setgid bit, because it cannot tell a program from a directory.
// On a directory the bit only hands the group on to new files, and checkouts that a group shares depend on it.

// AdmitSetgid returns a workload's filter with an exception for such calls, if they lack the setuid bit. It must be
// installed only beneath the broker's filter, which passes every chmod to the broker, and fails it if the broker is gone.
func AdmitSetgid(filter []byte) []byte {
	program := []unix.SockFilter{load(archOffset), jump(unix.BPF_JEQ, auditArch, 0, uint8(6*len(chmodModeArgs)))}
	for _, call := range chmodModeArgs {
		program = append(program,
			load(numberOffset), jump(unix.BPF_JEQ, call.number, 0, 4), load(argsOffset+8*call.arg),
			jump(unix.BPF_JSET, unix.S_ISUID, 2, 0), jump(unix.BPF_JSET, unix.S_ISGID, 0, 1), allow)
	}
	// A slice of fixed-size structures always encodes.
	encoded, _ := binary.Append(nil, binary.NativeEndian, program)
	return append(encoded, filter...)
}

// modeArg says which argument of a system call is a mode.
type modeArg struct{ number, arg uint32 }

var chmodModeArgs = append([]modeArg{{unix.SYS_FCHMOD, 1}, {unix.SYS_FCHMODAT, 2}, {unix.SYS_FCHMODAT2, 2}}, legacyChmod...)

// setGroupBit never lets the call continue, since the caller could then put a program in the directory's place.
// So it also makes the change in scratch, and in the other writable mounts that are not brokered.
func setGroupBit(c *call, n *name, mode uint32) reply {
	switch {
	case n == nil && c.missing, n != nil && n.Dir >= 0 && !n.Exists:
		return result(unix.ENOENT)
	case n == nil || !n.Exists:
		return result(unix.EPERM)
	case n.Type() != unix.S_IFDIR:
		c.refused = &protocol.Refused{Verb: policy.Write, Path: n.Path, NoEdit: true, Reason: "only a directory may get the setgid bit"}
		return result(unix.EPERM)
	}
	apply := func(path string) error { return unix.Chmod(path, mode) }
	if c.broker.brokers(n.Region()) {
		return changeFile(c, Change{Kind: Alter, SetsMode: true, Mode: mode & 0o7777}, n, apply)
	} else if !n.Region().Rights.Has(policy.MayWrite) || n.Guard() != nil {
		return result(unix.EROFS)
	}
	dir, err := openForChange(c, n, nil)
	if err != nil {
		return result(err)
	}
	return result(apply(ownPath(dir)))
}
