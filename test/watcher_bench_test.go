package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// guardDelayScript creates files, and prints for how many nanoseconds each could still be
// opened.
const guardDelayScript = `
import os, sys, time
for n in range(int(sys.argv[1])):
    name = f"{n}.guarded"
    began = time.monotonic_ns()
    os.close(os.open(name, os.O_CREAT | os.O_WRONLY))
    try:
        while True:
            os.close(os.open(name, os.O_WRONLY))
    except OSError:
        print(time.monotonic_ns() - began)
    time.sleep(0.001)
`

// BenchmarkWatcherDelay measures how long the watcher takes to enforce a guard on a new file.
func BenchmarkWatcherDelay(b *testing.B) {
	for _, list := range []string{"deny", "protect"} {
		b.Run(list, func(b *testing.B) {
			body := anyFiles + fmt.Sprintf("paths {\n write = [\"./\"]\n %s = [\"**/*.guarded\"]\n}", list)
			var delays []float64
			for _, line := range strings.Fields(lab.NewBox(b, false).Run(body, "python3", "-c", guardDelayScript, strconv.Itoa(b.N)).Exits(0).Stdout) {
				delay, err := strconv.ParseFloat(line, 64)
				lab.Check(b, err)
				delays = append(delays, delay/1000)
			}
			slices.Sort(delays)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(delays[len(delays)/2], "median-µs")
			b.ReportMetric(delays[len(delays)*99/100], "p99-µs")
			b.ReportMetric(delays[len(delays)-1], "max-µs")
		})
	}
}
