package syscallset

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// instruction is struct sock_filter.
type instruction struct {
	Code                uint16
	SkipTrue, SkipFalse uint8
	K                   uint32
}

// The instructions that libseccomp and sbxc generate. Each takes a constant operand.
const (
	opLoad           = 0x20 // BPF_LD | BPF_W | BPF_ABS
	opAnd            = 0x54 // BPF_ALU | BPF_AND
	opJump           = 0x05 // BPF_JMP | BPF_JA
	opIfEqual        = 0x15 // BPF_JMP | BPF_JEQ
	opIfGreater      = 0x25 // BPF_JMP | BPF_JGT
	opIfGreaterEqual = 0x35 // BPF_JMP | BPF_JGE
	opIfAnyBit       = 0x45 // BPF_JMP | BPF_JSET
	opReturn         = 0x06 // BPF_RET

	maxInstructions = 4096 // BPF_MAXINSNS
)

// The return values of a filter that refuse a call. The low half of each is data.
const (
	returnKillProcess = 0x80000000
	returnKillThread  = 0x00000000
	returnTrap        = 0x00030000
	returnErrno       = 0x00050000
	returnActionMask  = 0xffff0000
)

func decode(code []byte) ([]instruction, error) {
	const size = 8
	if len(code) == 0 || len(code)%size != 0 || len(code) > maxInstructions*size {
		return nil, fmt.Errorf("%d bytes are not a seccomp filter", len(code))
	}
	program := make([]instruction, len(code)/size)
	_, err := binary.Decode(code, binary.LittleEndian, program)
	return program, err
}

// Allowed returns the calls that a filter, an array of struct sock_filter, may let
// through. Only a kill, a trap or an error counts as a refusal. A filter that can reach
// an instruction which this package does not model is an error.
func (s *Space) Allowed(code []byte) (Set, error) {
	program, err := decode(code)
	if err != nil {
		return None, err
	}
	return s.returning(program, func(value uint32) bool {
		switch value & returnActionMask {
		case returnKillProcess, returnKillThread, returnTrap:
			return false
		case returnErrno:
			// An errno of zero reports success.
			return value == returnErrno
		}
		return true
	})
}

// Equivalent reports whether two filters are known to return the same value for every call.
func Equivalent(a, b []byte) bool {
	first, firstErr := decode(a)
	second, secondErr := decode(b)
	if firstErr != nil || secondErr != nil {
		return false
	}
	// The first filter's return values cover all calls, so the second can have no other.
	s, compared := NewSpace(), map[uint32]bool{}
	for _, in := range first {
		if in.Code != opReturn || compared[in.K] {
			continue
		}
		compared[in.K] = true
		matches := func(value uint32) bool { return value == in.K }
		inFirst, firstErr := s.returning(first, matches)
		inSecond, secondErr := s.returning(second, matches)
		if firstErr != nil || secondErr != nil || inFirst != inSecond {
			return false
		}
	}
	return len(compared) > 0
}

// state is a position in a program, where the accumulator holds word&mask.
type state struct {
	position uint64
	word     Word
	mask     uint32
}

// analysis executes a program symbolically. Classic BPF only jumps forward, so it ends.
type analysis struct {
	*Space
	program []instruction
	matches func(uint32) bool
	results map[state]Set
	err     error
}

// returning returns the calls for which the program returns a value that matches.
func (s *Space) returning(program []instruction, matches func(uint32) bool) (Set, error) {
	a := &analysis{Space: s, program: program, matches: matches, results: map[state]Set{}}
	// The accumulator starts as zero, which a mask of zero expresses.
	set := a.from(state{})
	if a.err != nil {
		return None, a.err
	}
	return set, s.Err()
}

func (a *analysis) from(at state) Set {
	result, ok := a.results[at]
	if !ok && a.err == nil && a.step() {
		result = a.execute(at)
		a.results[at] = result
	}
	return result
}

func (a *analysis) execute(at state) Set {
	if at.position >= uint64(len(a.program)) {
		a.err = errors.New("it runs past its last instruction")
		return None
	}
	in := a.program[at.position]
	skip := func(count uint32) Set { return a.from(state{at.position + 1 + uint64(count), at.word, at.mask}) }
	branch := func(condition Set) Set { return a.If(condition, skip(uint32(in.SkipTrue)), skip(uint32(in.SkipFalse))) }
	switch in.Code {
	case opLoad:
		if in.K%4 == 0 && in.K/4 < wordCount {
			return a.from(state{at.position + 1, Word(in.K / 4), math.MaxUint32})
		}
	case opAnd:
		return a.from(state{at.position + 1, at.word, at.mask & in.K})
	case opJump:
		return skip(in.K)
	case opIfEqual:
		return branch(a.Masked(at.word, at.mask, in.K))
	case opIfGreater:
		return branch(a.Greater(at.word, at.mask, in.K))
	case opIfGreaterEqual:
		return branch(a.compare(at.word, at.mask, in.K, All, All))
	case opIfAnyBit:
		return branch(a.Greater(at.word, at.mask&in.K, 0))
	case opReturn:
		if a.matches(in.K) {
			return All
		}
		return None
	}
	a.err = fmt.Errorf("instruction %d (opcode %#x) is not one that sbxc generates", at.position, in.Code)
	return None
}
