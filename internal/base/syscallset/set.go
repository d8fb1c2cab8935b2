// Package syscallset represents sets of system calls with their arguments, so that
// seccomp filters can be compared for every possible input at once.
//
// A set is a reduced ordered binary decision diagram over the 512 bits of the kernel's
// struct seccomp_data. Two sets of one [Space] are equal exactly when they hold the same calls.
package syscallset

import (
	"errors"
	"math"
)

// Word is the index of a 32-bit word in struct seccomp_data.
type Word uint8

// The words that identify a system call.
const (
	Number Word = 0
	Arch   Word = 1
)

const (
	wordCount = 16
	// The words before the first argument's hold the instruction pointer.
	firstArgument Word = 4
)

// Low returns the word that holds the low half of an argument, on a little-endian machine.
func Low(argument uint) Word { return firstArgument + 2*Word(argument) }

// High returns the word that holds the high half of an argument.
func High(argument uint) Word { return Low(argument) + 1 }

// Set is a set of calls. It has a meaning only in the [Space] that made it.
type Set int32

// These two sets belong to every space.
const (
	None Set = 0
	All  Set = 1
)

// ErrTooComplex is the error for a computation that exceeds the limit of its [Space].
var ErrTooComplex = errors.New("it is too complex to analyse")

// maxSteps bounds the time and memory that a hostile filter can cost.
const maxSteps = 1 << 20

// node tests one bit. Bits are tested in rising order: by word, the most significant first.
type node struct {
	bit        int16
	clear, set Set
}

// Space holds sets. It is not safe for concurrent use. Once its limit is exceeded, its
// results are meaningless, so a caller must check [Space.Err] before it trusts one.
type Space struct {
	nodes   []node
	unique  map[node]Set
	choices map[[3]Set]Set
	steps   int
}

// NewSpace returns a space that holds only [None] and [All].
func NewSpace() *Space {
	leaf := node{bit: math.MaxInt16}
	return &Space{nodes: []node{leaf, leaf}, unique: map[node]Set{}, choices: map[[3]Set]Set{}}
}

// Err returns [ErrTooComplex] if the space has exceeded its limit.
func (s *Space) Err() error {
	if s.steps > maxSteps {
		return ErrTooComplex
	}
	return nil
}

// step counts a unit of work, and reports whether the limit allows it.
func (s *Space) step() bool {
	s.steps++
	return s.steps <= maxSteps
}

func (s *Space) node(bit int16, clear, set Set) Set {
	if clear == set || !s.step() {
		return clear
	}
	n := node{bit, clear, set}
	id, ok := s.unique[n]
	if !ok {
		id = Set(len(s.nodes))
		s.nodes, s.unique[n] = append(s.nodes, n), id
	}
	return id
}

// If returns the calls that are in both condition and then, or in otherwise and not in condition.
func (s *Space) If(condition, then, otherwise Set) Set {
	switch {
	case condition == All || then == otherwise:
		return then
	case condition == None:
		return otherwise
	case then == All && otherwise == None:
		return condition
	}
	key := [3]Set{condition, then, otherwise}
	result, ok := s.choices[key]
	if ok || !s.step() {
		return result
	}
	bit := min(s.nodes[condition].bit, s.nodes[then].bit, s.nodes[otherwise].bit)
	var whenClear, whenSet [3]Set
	for i, operand := range key {
		whenClear[i], whenSet[i] = operand, operand
		if n := s.nodes[operand]; n.bit == bit {
			whenClear[i], whenSet[i] = n.clear, n.set
		}
	}
	result = s.node(bit, s.If(whenClear[0], whenClear[1], whenClear[2]), s.If(whenSet[0], whenSet[1], whenSet[2]))
	s.choices[key] = result
	return result
}

// And returns the intersection of two sets.
func (s *Space) And(a, b Set) Set { return s.If(a, b, None) }

// Or returns the union of two sets.
func (s *Space) Or(a, b Set) Set { return s.If(a, All, b) }

// Not returns the complement of a set.
func (s *Space) Not(a Set) Set { return s.If(a, None, All) }

// Without returns the calls that are in a and not in b.
func (s *Space) Without(a, b Set) Set { return s.If(b, None, a) }

// Equal returns the calls in which word == value.
func (s *Space) Equal(word Word, value uint32) Set { return s.Masked(word, math.MaxUint32, value) }

// Masked returns the calls in which word&mask == value.
func (s *Space) Masked(word Word, mask, value uint32) Set {
	return s.compare(word, mask, value, None, All)
}

// Greater returns the calls in which word&mask > value.
func (s *Space) Greater(word Word, mask, value uint32) Set {
	return s.compare(word, mask, value, All, None)
}

// compare returns the set that is greater where word&mask > value, equal where the two
// are equal, and [None] elsewhere. It builds it from the least significant bit up.
func (s *Space) compare(word Word, mask, value uint32, greater, equal Set) Set {
	result := equal
	for i := range int16(32) {
		clear, set := result, greater
		if value>>i&1 == 1 {
			clear, set = None, result
		}
		if mask>>i&1 == 0 {
			set = clear
		}
		result = s.node(int16(word)*32+31-i, clear, set)
	}
	return result
}

// Call is the content of struct seccomp_data.
type Call [wordCount]uint32

// Argument returns one of the call's six arguments.
func (c Call) Argument(i uint) uint64 { return uint64(c[High(i)])<<32 | uint64(c[Low(i)]) }

// Example returns the least member of a set, which must not be [None].
func (s *Space) Example(set Set) (call Call) {
	for set > All {
		n := s.nodes[set]
		if set = n.clear; set == None {
			call[n.bit/32] |= 1 << (31 - n.bit%32)
			set = n.set
		}
	}
	return call
}
