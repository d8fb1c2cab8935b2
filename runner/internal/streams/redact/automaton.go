package redact

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// automaton is a deterministic automaton that reads a text backwards. Its state at an offset is the set of a program's
// instructions that reach a match from there. States are made when they are first needed.
type automaton struct {
	program *syntax.Prog
	// before lists, for each instruction, those that lead to it without reading a character.
	before [][]uint32
	// classOf groups the bytes that the program cannot tell apart, and is an index of classes.
	classOf [256]uint8
	classes []class
	// kindsApart is the number of kinds of preceding character that the program tells apart: all, or one.
	kindsApart int

	// next has a row for each state, and a column for each class of a character and kind of the one before it.
	next  []stateID
	live  []instructions
	known map[instructions]stateID
	// atEnd has the states at the end of a text, for each kind of the last character.
	atEnd [kinds]stateID
}

// class is a group of characters.
type class struct {
	example rune
	// readers are the instructions that read them.
	readers []reader
}

type reader struct{ pc, out uint32 }

// stateID is the offset of a state's row, times two. Zero is no state.
type stateID uint32

// startsMatch is set in the id of a state that includes the program's first instruction.
const startsMatch stateID = 1

// maxStates bounds the states that are kept from one text to the next.
const maxStates = 1 << 14

// instructions is a set, with a bit for each instruction.
type instructions string

func (s instructions) has(pc uint32) bool { return s[pc/8]&(1<<(pc%8)) != 0 }

// The kinds of character that ^, $ and \b tell apart.
const (
	otherKind = iota
	wordKind
	newlineKind
	noCharacter
	kinds
)

var (
	exampleOfKind = [kinds]rune{otherKind: ' ', wordKind: 'a', newlineKind: '\n', noCharacter: -1}
	kindOf        = func() (table [256]uint8) {
		for c := range utf8.RuneSelf {
			if syntax.IsWordChar(rune(c)) {
				table[c] = wordKind
			}
		}
		table['\n'] = newlineKind
		return table
	}()
)

// parse panics on a bad expression, since all of them come with the binary.
func parse(expression string) *syntax.Regexp {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		panic(err)
	}
	return parsed
}

func compile(re *syntax.Regexp) *syntax.Prog {
	program, err := syntax.Compile(re.Simplify())
	if err != nil {
		panic(err)
	}
	return program
}

func newAutomaton(expression string) *automaton {
	program := compile(parse(expression))
	a := &automaton{program: program, kindsApart: 1, before: make([][]uint32, len(program.Inst))}
	for pc, inst := range program.Inst {
		switch inst.Op {
		case syntax.InstMatch, syntax.InstFail, syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			continue
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^(syntax.EmptyEndText|syntax.EmptyEndLine) != 0 {
				a.kindsApart = kinds
			}
		case syntax.InstAlt, syntax.InstAltMatch:
			a.before[inst.Arg] = append(a.before[inst.Arg], uint32(pc))
		}
		a.before[inst.Out] = append(a.before[inst.Out], uint32(pc))
	}
	a.groupBytes()
	a.forget()
	return a
}

func consumes(inst *syntax.Inst) bool { return inst.Op >= syntax.InstRune }

func (a *automaton) groupBytes() {
	for c := range utf8.RuneSelf + 1 {
		own := class{example: rune(c)}
		if c == utf8.RuneSelf {
			own.example = utf8.RuneError
		}
		for pc := range a.program.Inst {
			if inst := &a.program.Inst[pc]; consumes(inst) && inst.MatchRune(own.example) {
				own.readers = append(own.readers, reader{uint32(pc), inst.Out})
			}
		}
		i := slices.IndexFunc(a.classes, func(other class) bool {
			return kindOf[other.example] == kindOf[c] && slices.Equal(other.readers, own.readers)
		})
		if i < 0 {
			i, a.classes = len(a.classes), append(a.classes, own)
		}
		a.classOf[c] = uint8(i)
	}
	for c := utf8.RuneSelf; c < len(a.classOf); c++ {
		a.classOf[c] = a.classOf[utf8.RuneSelf]
	}
}

func (a *automaton) columns() int { return len(a.classes) * a.kindsApart }

func (a *automaton) liveIn(state stateID) instructions {
	return a.live[uint32(state>>1)/uint32(a.columns())]
}

// forget drops all states but those at the end of a text.
func (a *automaton) forget() {
	a.next, a.live, a.known = make([]stateID, a.columns()), []instructions{""}, map[instructions]stateID{}
	for kind, last := range exampleOfKind {
		a.atEnd[kind] = a.stateFor(nil, syntax.EmptyOpContext(last, -1))
	}
}

// stateFor returns the state in which some instructions are live, and with them the match and all that lead to one of
// these without reading a character.
func (a *automaton) stateFor(pending []uint32, context syntax.EmptyOp) stateID {
	insts := a.program.Inst
	// The compiler puts the match last.
	pending = append(pending, uint32(len(insts)-1))
	bits := make([]byte, len(insts)/8+1)
	for len(pending) > 0 {
		pc := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; bits[pc/8]&(1<<(pc%8)) != 0 {
			continue
		}
		bits[pc/8] |= 1 << (pc % 8)
		for _, from := range a.before[pc] {
			if inst := &insts[from]; inst.Op != syntax.InstEmptyWidth || syntax.EmptyOp(inst.Arg)&^context == 0 {
				pending = append(pending, from)
			}
		}
	}
	live := instructions(bits)
	id := a.known[live]
	if id == 0 {
		if id = stateID(len(a.next) << 1); live.has(uint32(a.program.Start)) {
			id |= startsMatch
		}
		a.next, a.live, a.known[live] = append(a.next, make([]stateID, a.columns())...), append(a.live, live), id
	}
	return id
}

// addTransition fills in one cell of the table.
func (a *automaton) addTransition(from stateID, column int) stateID {
	live, read := a.liveIn(from), a.classes[column/a.kindsApart]
	reading := make([]uint32, 0, 512)
	for _, r := range read.readers {
		if live.has(r.out) {
			reading = append(reading, r.pc)
		}
	}
	to := a.stateFor(reading, syntax.EmptyOpContext(exampleOfKind[column%a.kindsApart], read.example))
	a.next[int(from>>1)+column] = to
	return to
}

// runBackwards stores the state at each offset of a text in trace, and reports whether a match starts anywhere.
func (a *automaton) runBackwards(text []byte, trace []stateID) bool {
	if len(a.live) > maxStates {
		a.forget()
	}
	state := a.atEnd[kindBefore(text, len(text))]
	trace[len(text)] = state
	seen, next, looksBehind := state, a.next, a.kindsApart > 1
	for at := len(text) - 1; at >= 0; at-- {
		c := text[at]
		if c >= utf8.RuneSelf {
			_, size := utf8.DecodeLastRune(text[:at+1])
			clear(trace[at+1-size : at+1])
			at -= size - 1
		}
		column := int(a.classOf[c])
		if looksBehind {
			column = column*kinds + kindBefore(text, at)
		}
		to := next[int(state>>1)+column]
		if to == 0 {
			to = a.addTransition(state, column)
			next = a.next
		}
		state, trace[at] = to, to
		seen |= to
	}
	return seen&startsMatch != 0
}

func kindBefore(text []byte, at int) int {
	if at == 0 {
		return noCharacter
	}
	return int(kindOf[text[at-1]])
}
