package tracer

import (
	"encoding/binary"
	"fmt"
	"maps"
	"runtime"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// filter is the workload's seccomp filter. The filter and the kernel both refuse with EPERM,
// so the tracer runs the filter on a failed call to find out which of them did.
type filter struct {
	vm    *bpf.VM
	names map[uint32]string
}

func newFilter(program []byte) (*filter, error) {
	instructions := make([]bpf.Instruction, 0, len(program)/unix.SizeofSockFilter)
	for ; len(program) >= unix.SizeofSockFilter; program = program[unix.SizeofSockFilter:] {
		raw := bpf.RawInstruction{Op: binary.NativeEndian.Uint16(program), Jt: program[2], Jf: program[3], K: binary.NativeEndian.Uint32(program[4:])}
		instructions = append(instructions, raw.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		return nil, fmt.Errorf("reading the seccomp filter: %w", err)
	}
	return &filter{vm, maps.Collect(bundle.Arch(runtime.GOARCH).Syscalls())}, nil
}

func (f *filter) refuses(c *call) bool {
	// Build struct seccomp_data. The words are big-endian, because that is how the BPF
	// interpreter loads them.
	words := []uint32{c.number, c.arch, 0, 0}
	for _, arg := range c.args {
		words = append(words, uint32(arg), uint32(arg>>32))
	}
	var data []byte
	for _, word := range words {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	action, err := f.vm.Run(data)
	return err == nil && uint32(action)&unix.SECCOMP_RET_ACTION_FULL == unix.SECCOMP_RET_ERRNO
}
