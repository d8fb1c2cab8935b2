package test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// maskDelayScript waits for each file that the host creates, and prints for how many nanoseconds
// after that it could still be opened.
const maskDelayScript = `
import os, sys, time
for n in range(int(sys.argv[1])):
    print("ready", flush=True)
    while not os.path.lexists(f"{n}.denied"):
        pass
    began = time.monotonic_ns()
    try:
        while True:
            os.close(os.open(f"{n}.denied", os.O_RDONLY))
    except OSError:
        print(time.monotonic_ns() - began)
`

// BenchmarkWatcherDelay measures how long a denied file that the host creates stays readable.
func BenchmarkWatcherDelay(b *testing.B) {
	box := lab.NewBox(b, false)
	cmd := box.Sandboxed(anyFiles+"paths {\n write = [\"./\"]\n deny = [\"**/*.denied\"]\n}", nil, "python3", "-c", maskDelayScript, strconv.Itoa(b.N))
	out, err := cmd.StdoutPipe()
	lab.Check(b, errors.Join(err, cmd.Start()))
	var delays []float64
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if delay, err := strconv.ParseFloat(lines.Text(), 64); err == nil {
			delays = append(delays, delay/1000)
		} else {
			lab.Check(b, os.WriteFile(box.Path(fmt.Sprintf("./%d.denied", len(delays))), nil, 0o644))
		}
	}
	lab.Check(b, cmd.Wait())
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(delays[len(delays)/2], "median-µs")
	b.ReportMetric(delays[len(delays)*99/100], "p99-µs")
	b.ReportMetric(delays[len(delays)-1], "max-µs")
}
