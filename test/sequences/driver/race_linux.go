package main

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

const raceRepeats = 12

// race repeats a call while another thread, or the host, changes what its path means.
func race(c call.Call) (result call.Result) {
	var done atomic.Bool
	var swapper sync.WaitGroup
	if c.Race != call.Host {
		swap := newSwap(c)
		swapper.Go(func() {
			for !done.Load() {
				swap()
			}
		})
	}
	c.Into = 0
	for i := range raceRepeats {
		runtime.Gosched()
		one := perform(c)
		result.Mixed = result.Mixed || i > 0 && one.Errno != result.Errno
		result.Errno, result.Data = one.Errno, result.Data+one.Data
	}
	done.Store(true)
	swapper.Wait()
	return result
}

func newSwap(c call.Call) func() {
	if c.Race == call.Buffer {
		texts, turn := [2]string{cString(c.Decoy), cString(c.Path)}, 0
		return func() {
			copy(path[:], texts[turn])
			turn ^= 1
		}
	}
	first, _, _ := strings.Cut(c.Path, "/")
	dir := slots[c.At]
	return func() {
		_ = unix.Renameat2(dir, first, dir, c.Decoy, unix.RENAME_EXCHANGE) // A refusal is as good a test.
	}
}

// startStorm has signals sent to the calling thread until the process ends. The Go runtime handles
// SIGURG with SA_RESTART, so the kernel restarts each call that one interrupts.
func startStorm() {
	runtime.LockOSThread()
	// The sender must be able to run while the caller is in a system call.
	runtime.GOMAXPROCS(2)
	pid, tid := unix.Getpid(), unix.Gettid()
	go func() {
		for {
			_ = unix.Tgkill(pid, tid, unix.SIGURG)
			_ = unix.Nanosleep(&unix.Timespec{Nsec: rand.Int64N(100_000)}, nil)
		}
	}()
}
