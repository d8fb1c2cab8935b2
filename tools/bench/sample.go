//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// trial measures one command once.
type trial func() (float64, error)

// series has a command's measurement for each round.
type series []float64

// interleave runs each trial once per round, after a warm-up round. The order is shuffled,
// because a launch is slowed by the kernel's cleanup of the previous one.
func (s *benchEnv) interleave(rounds int, trials ...trial) ([]series, error) {
	results, random := make([]series, len(trials)), rand.New(rand.NewPCG(1, 2))
	for round := range 1 + max(3, int(float64(rounds)*s.effort)) {
		for _, i := range random.Perm(len(trials)) {
			value, err := trials[i]()
			if err != nil {
				return nil, err
			}
			if round > 0 {
				results[i] = append(results[i], value)
			}
		}
	}
	return results, nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// timedIn measures a command's wall time in milliseconds. Its streams are /dev/null, so if
// it fails it is run again to get its error message.
func (s *benchEnv) timedIn(dir string, args ...string) trial {
	prepare := func() *exec.Cmd {
		cmd := s.command(args...)
		cmd.Dir = dir
		return cmd
	}
	return func() (float64, error) {
		cmd := prepare()
		start := time.Now()
		failure := cmd.Run()
		if failure == nil {
			return milliseconds(time.Since(start)), nil
		}
		_, err := output(prepare())
		return 0, cmp.Or(err, fmt.Errorf("%s failed once: %w", cmd.Path, failure))
	}
}

// reported returns the measurement that a workload prints, which excludes its launch.
func (s *benchEnv) reported(dir string, args ...[]string) trial {
	return func() (float64, error) {
		cmd := s.command(slices.Concat(args...)...)
		cmd.Dir = dir
		text, err := output(cmd)
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(text, 64)
	}
}

// quantile interpolates between the two nearest figures.
func (s series) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	at := q * float64(len(sorted)-1)
	low := int(at)
	return sorted[low] + (at-float64(low))*(sorted[min(low+1, len(sorted)-1)]-sorted[low])
}

func (s series) median() float64 { return s.quantile(0.5) }

// pair combines the figures of each round.
func pair(a, b series, combine func(a, b float64) float64) series {
	paired := make(series, len(a))
	for i := range a {
		paired[i] = combine(a[i], b[i])
	}
	return paired
}
