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

// interpreter runs a policy's filter in a BPF interpreter.
type interpreter struct {
	t       *testing.T
	program []bpf.Instruction
	vm      *bpf.VM
}

func load(t *testing.T, p *policy.Policy, arch bundle.Arch) *interpreter {
	t.Helper()
	code, err := Filter(p, arch)
	lab.Check(t, err)
	raw := make([]bpf.RawInstruction, len(code)/8)
	_, err = binary.Decode(code, binary.LittleEndian, raw)
	lab.Check(t, err)
	m := &interpreter{t: t}
	m.program, _ = bpf.Disassemble(raw)
	m.vm, err = bpf.NewVM(m.program)
	lab.Check(t, err)
	return m
}

func (m *interpreter) run(audit, number uint32, args arguments) uint32 {
	return m.on(audit, number, args[:])
}

// runWithoutArgs returns a call's result for all arguments at once. It passes no arguments, so
// if the filter loads one the interpreter returns zero, which no test expects.
func (m *interpreter) runWithoutArgs(audit, number uint32) uint32 { return m.on(audit, number, nil) }

func (m *interpreter) on(audit, number uint32, args []uint64) uint32 {
	// The interpreter loads words in big-endian order, as from a packet.
	var data [64]byte
	binary.BigEndian.PutUint32(data[0:], number)
	binary.BigEndian.PutUint32(data[4:], audit)
	for i, arg := range args {
		binary.BigEndian.PutUint32(data[16+8*i:], uint32(arg))
		binary.BigEndian.PutUint32(data[20+8*i:], uint32(arg>>32))
	}
	action, err := m.vm.Run(data[:16+8*len(args)])
	if err != nil {
		m.t.Fatal(err)
	}
	return uint32(action)
}

// numbers returns call numbers that represent all 2^32. A filter only compares the number
// with constants, so its result can change only at one of them. The list also has every
// number that a kernel assigns, in its native and x32 forms.
func (m *interpreter) numbers() []uint32 {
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
