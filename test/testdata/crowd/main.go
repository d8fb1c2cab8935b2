// Command crowd runs many sandboxes from one process, and prints what it holds before
// and after: crowd BUNDLE TOTAL AT-ONCE COMMAND...
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/runner"
)

func main() {
	runner.Init()
	b, err := runner.Load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	total, _ := strconv.Atoi(os.Args[2])
	atOnce, _ := strconv.Atoi(os.Args[3])
	// The first run starts what the Go runtime then keeps, such as its poller.
	run(b, 0, os.Args[4:])
	await(func() bool { return runtime.NumGoroutine() == 1 })
	before := holdings()
	var running sync.WaitGroup
	room := make(chan struct{}, atOnce)
	for n := range total {
		room <- struct{}{}
		running.Go(func() {
			run(b, n, os.Args[4:])
			<-room
		})
	}
	running.Wait()
	await(func() bool { return holdings() == before })
	if after := holdings(); after != before {
		stacks := make([]byte, 1<<16)
		log.Fatalf("before: %s\nafter: %s\n%s", before, after, stacks[:runtime.Stack(stacks, true)])
	}
	fmt.Println(before)
}

// await returns goroutines that have been told to end the moment that they may need.
func await(settled func() bool) {
	for deadline := time.Now().Add(30 * time.Second); !settled() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
}

// run ends in one of the ways that a run can: most by themselves, some cancelled at a
// random moment, and some before they start.
func run(b *bundle.Bundle, n int, command []string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	want := runner.Exited
	switch n % 10 {
	case 7, 8:
		want = runner.Cancelled
		defer time.AfterFunc(time.Duration(rand.New(rand.NewPCG(uint64(n), 0)).Int64N(int64(time.Second)>>(n/10%8))), cancel).Stop()
		command = append(command[:len(command):len(command)], "wait")
	case 9:
		want, command = runner.NotFound, []string{"no-such-program"}
	}
	var output strings.Builder
	result, err := runner.Run(ctx, b, runner.Options{Args: command, Stdin: strings.NewReader("input"), Stdout: &output, Stderr: &output})
	if failed, ok := errors.AsType[*runner.StartError](err); ok && (failed.Cause == want || want == runner.Cancelled && errors.Is(err, context.Canceled)) {
		return
	}
	if err != nil || result.Cause != want || want == runner.Exited && result.Exit != 0 {
		log.Fatalf("run %d: want %s, got %+v, %v\n%s", n, want, result, err, &output)
	}
}

func holdings() string {
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		log.Fatal(err)
	}
	var child unix.Siginfo
	childless := errors.Is(unix.Waitid(unix.P_ALL, 0, &child, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil), unix.ECHILD)
	return fmt.Sprintf("%d descriptors, %d goroutines, childless: %v", len(descriptors), runtime.NumGoroutine(), childless)
}
