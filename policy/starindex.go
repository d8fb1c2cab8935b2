package policy

import (
	"slices"
	"strings"
)

// starIndex finds the patterns that may match a text without trying each one. It
// files a pattern under the longer of the fixed texts at its two ends.
type starIndex struct {
	heads, tails affixes
	// places maps each pattern to its number.
	places map[string]int
}

type affixes struct {
	numbers map[string][]int
	lengths []int
}

// add files a new pattern under the next number, and returns the pattern's number.
func (x *starIndex) add(pattern string) (number int, added bool) {
	if number, known := x.places[pattern]; known {
		return number, false
	}
	if x.places == nil {
		x.places = map[string]int{}
	}
	number = len(x.places)
	x.places[pattern] = number
	affix, _, _ := strings.Cut(pattern, "*")
	side := &x.heads
	if tail := pattern[strings.LastIndexByte(pattern, '*')+1:]; len(tail) > len(affix) {
		affix, side = tail, &x.tails
	}
	if side.numbers == nil {
		side.numbers = map[string][]int{}
	}
	side.numbers[affix] = append(side.numbers[affix], number)
	if !slices.Contains(side.lengths, len(affix)) {
		side.lengths = append(side.lengths, len(affix))
	}
	return number, true
}

// candidates appends the numbers of the patterns that may match, in order.
func (x *starIndex) candidates(numbers []int, text string) []int {
	for _, n := range x.heads.lengths {
		if n <= len(text) {
			numbers = append(numbers, x.heads.numbers[text[:n]]...)
		}
	}
	for _, n := range x.tails.lengths {
		if n <= len(text) {
			numbers = append(numbers, x.tails.numbers[text[len(text)-n:]]...)
		}
	}
	slices.Sort(numbers)
	return numbers
}
