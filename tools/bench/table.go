//go:build linux

package main

import "fmt"

const lineFormat = "%-8s %-46s %11s %11s %10s  %-17s %-10s %s\n"

// goal is a bound on a median. The zero goal is none.
type goal struct {
	relation string
	bound    float64
}

func atMost(bound float64) goal  { return goal{"<=", bound} }
func atLeast(bound float64) goal { return goal{">=", bound} }

func (g goal) reached(figure float64) bool {
	if g.relation == ">=" {
		return figure >= g.bound
	}
	return figure <= g.bound
}

// ratio prints how many times the other's figure ours is, round by round.
func (s *site) ratio(measure, unit string, ours, other series, g goal) {
	s.print(measure, amount(ours, unit), amount(other, unit), pair(ours, other, func(a, b float64) float64 { return a / b }), "x", g)
}

// added prints how many milliseconds ours takes longer, and the ratio beneath.
func (s *site) added(measure string, ours, other series, g goal) {
	s.print(measure, amount(ours, "ms"), amount(other, "ms"), pair(ours, other, func(a, b float64) float64 { return a - b }), " ms", g)
	s.ratio("  as a ratio", "ms", ours, other, goal{})
}

func amount(figures series, unit string) string {
	if figures.median() >= 1000 {
		return fmt.Sprintf("%.0f %s", figures.median(), unit)
	}
	return fmt.Sprintf("%.4g %s", figures.median(), unit)
}

func (s *site) print(measure, ours, other string, figures series, unit string, g goal) {
	bound, verdict := "", ""
	if g != (goal{}) {
		bound, verdict = fmt.Sprintf("%s %g%s", g.relation, g.bound, unit), "NO"
		if g.reached(figures.median()) {
			verdict = "yes"
		}
	}
	fmt.Printf(lineFormat, s.row, measure, ours, other, fmt.Sprintf("%.3f%s", figures.median(), unit),
		fmt.Sprintf("%.3f to %.3f", figures.quantile(0.25), figures.quantile(0.75)), bound, verdict)
}
