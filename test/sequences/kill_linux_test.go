package sequences

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

const (
	// byKill, in the flags of a step that ends a run, has the broker killed. The step's value is the delay in microseconds.
	byKill = 1
	// When that happens, the driver is making its last killedCalls calls again, up to killedRounds times.
	killedCalls, killedRounds = 50, 100
	// brokerKill is the name under which kills are counted. The outcome is interrupted if calls were under way.
	brokerKill, interrupted = "broker-kill", "interrupted"
)

// children returns the processes that a process has started.
func children(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // The pattern is well formed.
	for _, list := range lists {
		text, _ := os.ReadFile(list) // The thread may have ended.
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// killBroker has the driver repeat some calls, and kills init, of which the broker is a thread, a delay after the first
// round. The driver's input stays open, so only the kill can end it. It returns the results of each finished round.
func (r *run) killBroker(calls []call.Call, delay time.Duration) (rounds [][]call.Result, err error) {
	inits := children(r.cmd.Process.Pid)
	if len(inits) != 1 {
		return nil, errors.Join(fmt.Errorf("%w: sbxc has %d children; want init alone", errRunFailed, len(inits)), r.stop())
	}
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() {
		for range killedRounds {
			r.send(calls)
		}
	})
	// The output ends when the last process of the run has.
	for results := []call.Result(nil); r.out.Decode(&results) == nil; results = nil {
		if rounds = append(rounds, results); len(rounds) == 1 {
			time.Sleep(delay)
			_ = unix.Kill(inits[0], unix.SIGKILL) // If that fails, so does the check below.
		}
	}
	if err := r.stop(); r.cmd.ProcessState.ExitCode() != 125 || !strings.Contains(r.stderr.String(), "init was killed") {
		return rounds, errors.Join(errors.New("sbxc did not report the broker's death"), err)
	}
	return rounds, nil
}
