package policy

import (
	"math"
	"slices"
	"strings"
)

// starIndex finds the patterns that may match a text without trying each one. It indexes a
// pattern by its literal prefix or its literal suffix, whichever is longer.
type starIndex struct {
	heads, tails affixes
	// numbers maps each pattern to its number.
	numbers map[string]int
}

type affixes struct {
	numbers map[string][]int
	lengths []int
	// edges has a bit for the outermost byte of each affix, which rules out most texts at once.
	edges uint64
}

func edgeBit(b byte) uint64 { return 1 << (b % 64) }

// add returns a pattern's number. A new pattern gets the next one.
func (x *starIndex) add(pattern string) (number int, added bool) {
	if number, known := x.numbers[pattern]; known {
		return number, false
	}
	if x.numbers == nil {
		x.numbers = map[string]int{}
	}
	number = len(x.numbers)
	x.numbers[pattern] = number
	affix, _, _ := strings.Cut(pattern, "*")
	side := &x.heads
	if tail := pattern[strings.LastIndexByte(pattern, '*')+1:]; len(tail) > len(affix) {
		affix, side = tail, &x.tails
	}
	if side.numbers == nil {
		side.numbers = map[string][]int{}
	}
	switch {
	case affix == "":
		side.edges = math.MaxUint64
	case side == &x.heads:
		side.edges |= edgeBit(affix[0])
	default:
		side.edges |= edgeBit(affix[len(affix)-1])
	}
	side.numbers[affix] = append(side.numbers[affix], number)
	if !slices.Contains(side.lengths, len(affix)) {
		side.lengths = append(side.lengths, len(affix))
	}
	return number, true
}

// candidates appends the numbers of the patterns that may match, in order.
func (x *starIndex) candidates(numbers []int, text string) []int {
	if text == "" || x.heads.edges&edgeBit(text[0]) != 0 {
		for _, n := range x.heads.lengths {
			if n <= len(text) {
				numbers = append(numbers, x.heads.numbers[text[:n]]...)
			}
		}
	}
	if text != "" && x.tails.edges&edgeBit(text[len(text)-1]) != 0 {
		for _, n := range x.tails.lengths {
			if n <= len(text) {
				numbers = append(numbers, x.tails.numbers[text[len(text)-n:]]...)
			}
		}
	}
	slices.Sort(numbers)
	return numbers
}
