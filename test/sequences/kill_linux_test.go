package sequences

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/test/sequences/call"
)

const (
	// byKill, in the flags of a step that ends a run, has the broker killed. The step's value is the delay in microseconds.
	byKill = 1
	// killedCalls is the number of recent calls that the driver is making again when that happens.
	killedCalls = 200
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

// killBroker sends the driver some calls, and after a delay kills init, of which the broker is a thread. The
// driver's input stays open, so only the kill can end it. There are no results if the calls were cut short.
func (r *run) killBroker(calls []call.Call, delay time.Duration) (results []call.Result, err error) {
	inits := children(r.cmd.Process.Pid)
	if len(inits) != 1 {
		return nil, errors.Join(fmt.Errorf("%w: sbxc has %d children; want init alone", errRunFailed, len(inits)), r.stop())
	}
	r.send(calls)
	time.Sleep(delay)
	if err := unix.Kill(inits[0], unix.SIGKILL); err != nil {
		return nil, errors.Join(err, r.stop())
	}
	// The output ends when the last process of the run has.
	for r.out.Decode(&results) == nil {
	}
	if err := r.stop(); r.cmd.ProcessState.ExitCode() != 125 || !strings.Contains(r.stderr.String(), "init was killed") {
		return results, errors.Join(errors.New("sbxc did not report the broker's death"), err)
	}
	return results, nil
}
