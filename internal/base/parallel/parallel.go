// Package parallel spreads independent work over the CPUs.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// For calls work for each number from 0 to n-1, on as many goroutines as there are CPUs.
func For(n int, work func(int)) {
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	group.Wait()
}
