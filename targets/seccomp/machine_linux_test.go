//go:build cgo

package seccomp

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"golang.org/x/net/bpf"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

const x32Bit = 0x40000000

// machine is a policy's filter in a BPF interpreter.
type machine struct {
	t       *testing.T
	program []bpf.Instruction
	vm      *bpf.VM
}

func load(t *testing.T, p *policy.Policy, arch bundle.Arch) *machine {
	t.Helper()
	code, err := Filter(p, arch)
	lab.Check(t, err)
	raw := make([]bpf.RawInstruction, len(code)/8)
	_, err = binary.Decode(code, binary.LittleEndian, raw)
	lab.Check(t, err)
	m := &machine{t: t}
	m.program, _ = bpf.Disassemble(raw)
	m.vm, err = bpf.NewVM(m.program)
	lab.Check(t, err)
	return m
}

func (m *machine) run(audit, number uint32, args arguments) uint32 {
	return m.on(audit, number, args[:])
}

// whatever returns a call's answer for all arguments at once. It shows the filter none,
// and a filter that looks for one gets zero from the interpreter, which no test wants.
func (m *machine) whatever(audit, number uint32) uint32 { return m.on(audit, number, nil) }

func (m *machine) on(audit, number uint32, args []uint64) uint32 {
	// The interpreter loads words as a packet holds them, big end first.
	var data [64]byte
	binary.BigEndian.PutUint32(data[0:], number)
	binary.BigEndian.PutUint32(data[4:], audit)
	for i, arg := range args {
		binary.BigEndian.PutUint32(data[16+8*i:], uint32(arg))
		binary.BigEndian.PutUint32(data[20+8*i:], uint32(arg>>32))
	}
	answer, err := m.vm.Run(data[:16+8*len(args)])
	if err != nil {
		m.t.Fatal(err)
	}
	return uint32(answer)
}

// numbers stands for all 2^32 call numbers. A filter only compares the number with
// constants, so its answer can change only at one of them. Every number that a kernel
// has is there besides, also as an x32 call.
func (m *machine) numbers() []uint32 {
	numbers := []uint32{x32Bit - 1, math.MaxUint32 - 1, math.MaxUint32}
	for number := range uint32(1024) {
		numbers = append(numbers, number, number|x32Bit)
	}
	for _, instruction := range m.program {
		if jump, ok := instruction.(bpf.JumpIf); ok {
			numbers = append(numbers, jump.Val-1, jump.Val, jump.Val+1)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}
