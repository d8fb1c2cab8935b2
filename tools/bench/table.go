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

func (g goal) reached(value float64) bool {
	if g.relation == ">=" {
		return value >= g.bound
	}
	return value <= g.bound
}

// ratio prints the ratio of our measurement to the other, computed per round.
func (s *benchEnv) ratio(measure, unit string, ours, other series, g goal) {
	s.print(measure, amount(ours, unit), amount(other, unit), pair(ours, other, func(a, b float64) float64 { return a / b }), "x", g)
}

// added prints how many milliseconds longer ours takes, and then the ratio.
func (s *benchEnv) added(measure string, ours, other series, g goal) {
	s.print(measure, amount(ours, "ms"), amount(other, "ms"), pair(ours, other, func(a, b float64) float64 { return a - b }), " ms", g)
	s.ratio("  as a ratio", "ms", ours, other, goal{})
}

func amount(values series, unit string) string {
	if values.median() >= 1000 {
		return fmt.Sprintf("%.0f %s", values.median(), unit)
	}
	return fmt.Sprintf("%.4g %s", values.median(), unit)
}

func (s *benchEnv) print(measure, ours, other string, values series, unit string, g goal) {
	bound, verdict := "", ""
	if g != (goal{}) {
		bound, verdict = fmt.Sprintf("%s %g%s", g.relation, g.bound, unit), "NO"
		if g.reached(values.median()) {
			verdict = "yes"
		}
	}
	fmt.Printf(lineFormat, s.row, measure, ours, other, fmt.Sprintf("%.3f%s", values.median(), unit),
		fmt.Sprintf("%.3f to %.3f", values.quantile(0.25), values.quantile(0.75)), bound, verdict)
}
