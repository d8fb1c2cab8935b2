package redact

import (
	"regexp/syntax"
	"slices"
	"sync"
	"unicode/utf8"
)

// pattern is a regular expression that is compiled on first use. It finds what package regexp would, except that it
// sees every character outside ASCII as U+FFFD. That package reads about 3 MB/s of text that is full of keywords, once
// for each rule, because it has no deterministic automaton.
//
// A first pass runs such an automaton backwards, and so learns for each offset which instructions can still reach a
// match. A second pass follows those instructions forwards from the start of each match, and never has to backtrack.
type pattern struct {
	text string

	mu        sync.Mutex
	automaton *automaton
}

// traces holds the buffers in which the first pass notes its state at each offset.
var traces = sync.Pool{New: func() any { return new([]stateID) }}

// scan runs the first pass, and calls use with its result.
func (p *pattern) scan(text []byte, use func(a *automaton, trace []stateID)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.automaton == nil {
		p.automaton = newAutomaton(p.text)
	}
	trace := traces.Get().(*[]stateID)
	defer traces.Put(trace)
	*trace = slices.Grow((*trace)[:0], len(text)+1)[:len(text)+1]
	if p.automaton.runBackwards(text, *trace) {
		use(p.automaton, *trace)
	}
}

// matches reports whether the text contains a match.
func (p *pattern) matches(text []byte) (found bool) {
	p.scan(text, func(*automaton, []stateID) { found = true })
	return found
}

// eachMatch visits the offsets of each match and of its groups, as [regexp.Regexp.FindAllSubmatchIndex] returns them.
// The slice is reused, and visit must not use the pattern.
func (p *pattern) eachMatch(text []byte, visit func(match []int)) {
	p.scan(text, func(a *automaton, trace []stateID) {
		match := make([]int, a.program.NumCap)
		for at := 0; at < len(text); {
			if trace[at]&startsMatch == 0 {
				at++
				continue
			}
			followMatch(a, text, trace, at, match)
			visit(match)
			at = max(match[1], at+1)
		}
	})
}

// followMatch fills in the match that starts at an offset. The expression must not repeat a part that can be empty.
func followMatch(a *automaton, text []byte, trace []stateID, at int, match []int) {
	for i := range match {
		match[i] = -1
	}
	match[0] = at
	for pc := uint32(a.program.Start); ; {
		inst := &a.program.Inst[pc]
		switch pc = inst.Out; inst.Op {
		case syntax.InstMatch:
			match[1] = at
			return
		case syntax.InstAlt, syntax.InstAltMatch:
			if !a.liveIn(trace[at]).has(pc) {
				pc = inst.Arg
			}
		case syntax.InstCapture:
			match[inst.Arg] = at
		case syntax.InstNop, syntax.InstEmptyWidth:
		default:
			_, size := utf8.DecodeRune(text[at:])
			at += size
		}
	}
}
