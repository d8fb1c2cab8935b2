package redact

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A rule is tried on a window around each of its keywords. The window extends this many bytes in each direction, and
// then to a word boundary, unless the rule's pattern shows that less will do.
const windowBefore, windowAfter = 64, 256

// windows returns the parts of a text on which each rule is to be tried, in order and without overlaps.
func (e *engine) windows(text []byte) map[*rule][]span {
	near := map[*rule][]span{}
	// wide is the last window of the full size. A long word is measured only once, however many keywords it has.
	var wide span
	measuredFrom := 0
	for at, r := range e.keywords.in(text) {
		if from := at - windowBefore; from > measuredFrom {
			if start := measuredFrom + wordStart(text[measuredFrom:], from-measuredFrom); start > measuredFrom {
				wide.start = start
			}
			measuredFrom = from
		}
		wide.end = wordEnd(text, max(wide.end, at+windowAfter))
		w := wide
		// One more byte on each side is the context that \b and $ need.
		if longest := r.longestFromKeyword(); longest > 0 {
			w = span{max(at-1, 0), min(at+longest+1, wide.end)}
		}
		if own := near[r]; len(own) > 0 && w.start <= own[len(own)-1].end {
			own[len(own)-1].end = w.end
		} else {
			near[r] = append(own, w)
		}
	}
	return near
}

// unbounded stands for the length of a repetition without a limit.
const unbounded = 1 << 30

// longestFromKeyword returns a bound on the length of a match if every match starts with a keyword, and otherwise zero.
func (r *rule) longestFromKeyword() int {
	r.measured.Do(func() {
		if re := parse(r.pattern.text); startsWithKeyword(compile(re), r.keywords) {
			r.longest = longestMatch(re)
		}
	})
	return r.longest
}

func longestMatch(re *syntax.Regexp) (size int) {
	for _, sub := range re.Sub {
		if n := longestMatch(sub); re.Op == syntax.OpAlternate {
			size = max(size, n)
		} else {
			size = min(size+n, unbounded)
		}
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpCharClass:
		if (&syntax.Inst{Rune: re.Rune}).MatchRune(utf8.RuneError) {
			return utf8.UTFMax
		}
		return 1
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return utf8.UTFMax
	case syntax.OpStar, syntax.OpPlus:
		return unbounded
	case syntax.OpRepeat:
		if re.Max < 0 {
			return unbounded
		}
		return min(size*re.Max, unbounded)
	}
	return size
}

func startsWithKeyword(program *syntax.Prog, keywords []string) bool {
	var leadsToKeyword func(pc uint32, read string) bool
	leadsToKeyword = func(pc uint32, read string) bool {
		switch inst := &program.Inst[pc]; {
		case slices.Contains(keywords, read):
			return true
		case inst.Op == syntax.InstMatch || !slices.ContainsFunc(keywords, func(k string) bool { return strings.HasPrefix(k, read) }):
			return false
		case inst.Op == syntax.InstAlt:
			return leadsToKeyword(inst.Out, read) && leadsToKeyword(inst.Arg, read)
		case !consumes(inst):
			return leadsToKeyword(inst.Out, read)
		default:
			for c := range rune(utf8.RuneSelf) {
				if inst.MatchRune(c) && (!unicode.IsUpper(c) || !inst.MatchRune(unicode.ToLower(c))) && !leadsToKeyword(inst.Out, read+string(unicode.ToLower(c))) {
					return false
				}
			}
			return !inst.MatchRune(utf8.RuneError)
		}
	}
	return leadsToKeyword(uint32(program.Start), "")
}

// wordBytes marks the bytes that can be part of a token.
var wordBytes = func() (table [256]bool) {
	for c := range table {
		table[c] = isBase64(byte(c)) || strings.IndexByte(`_-.~:@%|$\`, byte(c)) >= 0
	}
	return table
}()

func wordStart(text []byte, at int) int {
	for at > 0 && wordBytes[text[at-1]] {
		at--
	}
	return max(at, 0)
}

func wordEnd(text []byte, at int) int {
	for at < len(text) && wordBytes[text[at]] {
		at++
	}
	return min(at, len(text))
}
