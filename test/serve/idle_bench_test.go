package serve

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// privateMemory returns the bytes that a process and its descendants share with no other, and their number.
func privateMemory(b *testing.B, pid string) (size, processes int) {
	rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
	lab.Check(b, err)
	for line := range strings.Lines(string(rollup)) {
		var name string
		var kilobytes int
		if _, err := fmt.Sscan(line, &name, &kilobytes); err == nil && strings.HasPrefix(name, "Private_") {
			size += kilobytes << 10
		}
	}
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			more, count := privateMemory(b, child)
			size, processes = size+more, processes+count
		}
	}
	return size, processes + 1
}

// BenchmarkIdleSandboxes measures the server and all its sandboxes, each of which has run one command.
func BenchmarkIdleSandboxes(b *testing.B) {
	const count, limit = 200, 10e6
	for b.Loop() {
		s := start(lab.NewBox(b, os.Geteuid() == 0), "--tenant-sandboxes", fmt.Sprint(count))
		for range count {
			s.create(acme).works()
		}
		size, processes := privateMemory(b, fmt.Sprint(s.cmd.Process.Pid))
		b.ReportMetric(float64(size)/count/1e6, "private-MB/sandbox")
		if processes <= count || size > count*limit {
			b.Errorf("%d processes have %d private bytes for %d sandboxes", processes, size, count)
		}
		s.stop()
	}
}
