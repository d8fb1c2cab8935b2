package policy

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// intersect returns patterns that together match exactly what both a and b match. An item
// equal to star matches any sequence of items, and both returns the intersection of two
// other items.
func intersect(s *search, a, b []string, star string, both func(x, y string) []string) [][]string {
	if !s.spend(1 + len(a) + len(b)) {
		return nil
	}
	var all [][]string
	extend := func(head string, a, b []string) {
		for _, tail := range intersect(s, a, b, star, both) {
			if head == star && len(tail) > 0 && tail[0] == star {
				all = append(all, tail)
			} else {
				all = append(all, append([]string{head}, tail...))
			}
		}
	}
	starA, starB := len(a) > 0 && a[0] == star, len(b) > 0 && b[0] == star
	switch {
	case starA && starB:
		extend(star, a[1:], b)
		extend(star, a, b[1:])
	case starB:
		return intersect(s, b, a, star, both)
	case starA:
		if all = intersect(s, a[1:], b, star, both); len(b) > 0 {
			extend(b[0], a, b[1:])
		}
	case len(a) == 0 && len(b) == 0:
		return [][]string{nil}
	case len(a) > 0 && len(b) > 0:
		for _, head := range both(a[0], b[0]) {
			extend(head, a[1:], b[1:])
		}
	}
	slices.SortFunc(all, slices.Compare)
	return slices.CompactFunc(all, slices.Equal)
}

// intersectStars is intersect for two names in which * matches any text.
func (s *search) intersectStars(a, b string) []string {
	switch {
	case wildcard.Match(a, b):
		return []string{b}
	case wildcard.Match(b, a):
		return []string{a}
	case !strings.Contains(a, "*") || !strings.Contains(b, "*"):
		return nil
	}
	var names []string
	for _, letters := range intersect(s, strings.Split(a, ""), strings.Split(b, ""), "*", func(x, y string) []string {
		if x != y {
			return nil
		}
		return []string{x}
	}) {
		names = append(names, strings.Join(letters, ""))
	}
	return names
}

// instances expands each ** of the pattern to every number of segments up to longest,
// starting with one, and calls try on each result until it returns true. Patterns with
// fewer segments than longest cannot distinguish longer expansions.
func (s *search) instances(pattern []string, longest int, try func([]string) bool) bool {
	var expand func(done, rest []string) bool
	expand = func(done, rest []string) bool {
		i := slices.Index(rest, "**")
		if i < 0 {
			return !s.spend(1+len(done)+len(rest)) || try(slices.Concat(done, rest))
		}
		for n := range longest + 1 {
			if n < 2 {
				n = 1 - n
			}
			if expand(slices.Concat(done, rest[:i], slices.Repeat([]string{"**"}, n)), rest[i+1:]) {
				return true
			}
		}
		return false
	}
	return expand(nil, pattern) && s.steps >= 0
}
