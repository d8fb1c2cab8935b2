package test

import (
	"os"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// BenchmarkDiskOvershoot measures how far one fast writer gets past quota.disk. It stops by itself at four times the quota.
func BenchmarkDiskOvershoot(b *testing.B) {
	const (
		quotaMiB = 128
		policy   = anyFiles + "paths { write = [\"./\"] }\nquota {\ndisk = \"128MiB\"\nfile_size = \"1GiB\"\nmemory = \"1GiB\"\n}"
	)
	box := lab.NewBox(b, false)
	var overshoots, rates []float64
	for b.Loop() {
		outcome, report := reported(box, policy, nil, "dd", "if=/dev/zero", "of=a", "bs=1M", "count=512")
		outcome.Exits(137)
		info, err := os.Stat(box.Path("./a"))
		lab.Check(b, err)
		written := float64(info.Size()) / (1 << 20)
		overshoots, rates = append(overshoots, written-quotaMiB), append(rates, written/report.Usage.Wall.Seconds())
		lab.Check(b, os.Remove(box.Path("./a")))
	}
	slices.Sort(overshoots)
	slices.Sort(rates)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rates[len(rates)/2], "MiB/s")
	b.ReportMetric(overshoots[len(overshoots)/2], "median-MiB")
	b.ReportMetric(overshoots[len(overshoots)-1], "max-MiB")
}
