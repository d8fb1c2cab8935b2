package syscallset

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
)

const returnAllow = 0x7fff0000

func encode(program ...instruction) []byte {
	code, _ := binary.Append(nil, binary.LittleEndian, program)
	return code
}

func (s *Space) contains(set Set, call Call) bool {
	for set > All {
		n := s.nodes[set]
		if set = n.clear; call[n.bit/32]>>(31-n.bit%32)&1 == 1 {
			set = n.set
		}
	}
	return set == All
}

// interpret runs a filter in an independent interpreter, which loads big-endian words.
func interpret(t *testing.T, program []instruction, call Call) uint32 {
	t.Helper()
	var instructions []bpf.Instruction
	for _, in := range program {
		instructions = append(instructions, bpf.RawInstruction{Op: in.Code, Jt: in.SkipTrue, Jf: in.SkipFalse, K: in.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := binary.Append(nil, binary.BigEndian, call)
	value, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(value)
}

func TestAllowedAgreesWithAnInterpreter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few distinct values, at both ends of a word, make comparisons come out either way.
	value := func() uint32 { return random.Uint32N(4)<<30 | random.Uint32N(4) }
	words := []Word{Number, Arch, Low(0), High(5)}
	outcomes := map[bool]int{}
	for range 1000 {
		const length = 14
		var program []instruction
		for position := range uint32(length) {
			skip := func() uint32 { return random.Uint32N(min(4, length+1-position)) }
			jumps := []uint16{opIfEqual, opIfGreater, opIfGreaterEqual, opIfAnyBit}
			in := instruction{jumps[random.IntN(len(jumps))], uint8(skip()), uint8(skip()), value()}
			switch random.IntN(8) {
			case 0, 1:
				in = instruction{Code: opLoad, K: 4 * uint32(words[random.IntN(len(words))])}
			case 2:
				in = instruction{Code: opAnd, K: value()}
			case 3:
				in = instruction{Code: opJump, K: skip()}
			}
			program = append(program, in)
		}
		program = append(program, instruction{Code: opReturn, K: returnAllow}, instruction{Code: opReturn, K: returnErrno | 1})

		s := NewSpace()
		allowed, err := s.Allowed(encode(program...))
		if err != nil {
			t.Fatal(err)
		}
		calls := []Call{s.Example(allowed), s.Example(s.Not(allowed))}
		for range 20 {
			var call Call
			for _, word := range words {
				call[word] = value()
			}
			calls = append(calls, call)
		}
		if allowed != None && !s.contains(allowed, calls[0]) {
			t.Fatalf("%x: the example %x is not a member", program, calls[0])
		}
		for _, call := range calls {
			want := interpret(t, program, call) == returnAllow
			if outcomes[want]++; s.contains(allowed, call) != want {
				t.Fatalf("%x on %x: the interpreter allows it: %v", program, call, want)
			}
		}
	}
	if min(outcomes[true], outcomes[false]) < 1000 {
		t.Errorf("the outcomes are too one-sided: %v", outcomes)
	}
}

func TestOnlyADefiniteRefusalCounts(t *testing.T) {
	for value, want := range map[uint32]Set{
		returnKillProcess: None, returnKillThread: None, returnTrap | 7: None, returnErrno | 38: None,
		returnAllow: All, returnErrno: All, 0x7ffc0000: All, 0x7ff00000: All, 0x7fc00000: All, 0x12340000: All,
	} {
		if got, err := NewSpace().Allowed(encode(instruction{Code: opReturn, K: value})); got != want || err != nil {
			t.Errorf("return %#x: got %v, %v", value, got, err)
		}
	}
}

func TestUnknownCodeIsAnError(t *testing.T) {
	refuse := instruction{Code: opReturn, K: returnKillProcess}
	for _, c := range []struct {
		code []byte
		want string
	}{
		{nil, "not a seccomp filter"},
		{encode(refuse)[:7], "not a seccomp filter"},
		{encode(instruction{Code: opLoad}, instruction{Code: 0x16}), "opcode 0x16"},
		{encode(instruction{Code: opLoad, K: 2}, refuse), "instruction 0"},
		{encode(instruction{Code: opLoad, K: 64}, refuse), "instruction 0"},
		{encode(instruction{Code: opJump, K: 0xffffffff}, refuse), "runs past"},
		{encode(instruction{Code: opLoad}), "runs past"},
	} {
		if _, err := NewSpace().Allowed(c.code); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%x: got %v, want %q", c.code, err, c.want)
		}
		if Equivalent(c.code, c.code) {
			t.Errorf("%x is called equivalent to itself", c.code)
		}
	}
}

// A filter that pairs each bit of one word with the same bit of another needs 2^32 nodes.
func TestAHostileFilterHitsTheLimit(t *testing.T) {
	var program []instruction
	for bit := range 32 {
		program = append(program,
			instruction{Code: opLoad, K: 4 * uint32(Low(0))}, instruction{opIfAnyBit, 0, 3, 1 << bit},
			instruction{Code: opLoad, K: 4 * uint32(Low(1))}, instruction{opIfAnyBit, 0, 1, 1 << bit},
			instruction{Code: opReturn, K: returnAllow})
	}
	if _, err := NewSpace().Allowed(encode(append(program, instruction{Code: opReturn})...)); !errors.Is(err, ErrTooComplex) {
		t.Errorf("got %v", err)
	}
}

func TestEquivalent(t *testing.T) {
	filter := func(compare uint16, limit, errno uint32) []byte {
		return encode(instruction{Code: opLoad}, instruction{compare, 1, 0, limit},
			instruction{Code: opReturn, K: returnAllow}, instruction{Code: opReturn, K: returnErrno | errno})
	}
	if !Equivalent(filter(opIfGreater, 9, 1), filter(opIfGreaterEqual, 10, 1)) {
		t.Error("> 9 differs from >= 10")
	}
	if Equivalent(filter(opIfGreater, 9, 1), filter(opIfGreater, 10, 1)) || Equivalent(filter(opIfGreater, 9, 1), filter(opIfGreater, 9, 38)) {
		t.Error("a changed limit or errno goes unnoticed")
	}
}
