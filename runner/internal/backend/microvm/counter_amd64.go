package microvm

import "time"

// readCounter returns the processor's time stamp counter.
func readCounter() uint64

// counterKilohertz measures the counter's frequency.
func counterKilohertz() int64 {
	// A reading that the scheduler has interrupted is taken again.
	read := func() (uint64, time.Time) {
		for tries := 0; ; tries++ {
			before := time.Now()
			if count := readCounter(); time.Since(before) < time.Microsecond || tries == 1000 {
				return count, before
			}
		}
	}
	first, start := read()
	time.Sleep(20 * time.Millisecond)
	last, end := read()
	return int64(float64(last-first) / end.Sub(start).Seconds() / 1000)
}
