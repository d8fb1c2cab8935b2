//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// trial measures one contender once.
type trial func() (float64, error)

// series holds a contender's figure for each round.
type series []float64

// interleave returns each trial one turn in every round, after a round to warm up. The
// order is shuffled, since a launch pays for the kernel's cleaning up after the last.
func (s *site) interleave(rounds int, trials ...trial) ([]series, error) {
	results, random := make([]series, len(trials)), rand.New(rand.NewPCG(1, 2))
	for round := range 1 + max(3, int(float64(rounds)*s.effort)) {
		for _, i := range random.Perm(len(trials)) {
			figure, err := trials[i]()
			if err != nil {
				return nil, err
			}
			if round > 0 {
				results[i] = append(results[i], figure)
			}
		}
	}
	return results, nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// timed is the milliseconds from a command's start to its end. Its streams are
// /dev/null, and it is run again for its message if it fails.
func timed(prepare func() (*exec.Cmd, error)) trial {
	return func() (float64, error) {
		cmd, err := prepare()
		if err != nil {
			return 0, err
		}
		start := time.Now()
		failure := cmd.Run()
		taken := time.Since(start)
		for _, file := range cmd.ExtraFiles {
			file.Close()
		}
		if failure == nil {
			return milliseconds(taken), nil
		}
		if cmd, err = prepare(); err == nil {
			if _, err = output(cmd); err == nil {
				err = fmt.Errorf("%s failed once: %w", cmd.Path, failure)
			}
		}
		return 0, err
	}
}

// timedIn times a command line in a directory.
func (s *site) timedIn(directory string, args ...string) trial {
	return timed(func() (*exec.Cmd, error) {
		cmd := s.command(args...)
		cmd.Dir = directory
		return cmd, nil
	})
}

// reported is the figure that a workload prints, which leaves its launch out.
func (s *site) reported(directory string, args ...[]string) trial {
	return func() (float64, error) {
		cmd := s.command(slices.Concat(args...)...)
		cmd.Dir = directory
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
