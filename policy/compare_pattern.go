package policy

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// meet returns patterns that together match just what both a and b match. An item
// equal to star matches any run of items, and both gives the meet of two others.
func meet(s *search, a, b []string, star string, both func(x, y string) []string) [][]string {
	if !s.spend(1 + len(a) + len(b)) {
		return nil
	}
	var all [][]string
	extend := func(head string, a, b []string) {
		for _, tail := range meet(s, a, b, star, both) {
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
		return meet(s, b, a, star, both)
	case starA:
		if all = meet(s, a[1:], b, star, both); len(b) > 0 {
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

// meetStars is meet for two names in which * matches any text.
func (s *search) meetStars(a, b string) []string {
	switch {
	case wildcard.Match(a, b):
		return []string{b}
	case wildcard.Match(b, a):
		return []string{a}
	case !strings.Contains(a, "*") || !strings.Contains(b, "*"):
		return nil
	}
	var names []string
	for _, letters := range meet(s, strings.Split(a, ""), strings.Split(b, ""), "*", func(x, y string) []string {
		if x != y {
			return nil
		}
		return []string{x}
	}) {
		names = append(names, strings.Join(letters, ""))
	}
	return names
}

// instances calls try with the pattern's ** made each length up to longest, the
// plain spelling first, until try is content. Patterns of fewer segments than
// longest cannot tell longer runs apart.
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
