// Package sequences runs random sequences of system calls in real sandboxes, and checks what
// they did to the host's files.
package sequences

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/test/sequences/call"
)

var (
	stepCount = flag.Int("steps", 1500, "the number of steps, for each test and user")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	without   = flag.String("without", "", "calls to leave out, separated by commas")
	failures  = flag.Int("failures", 1, "stop after this many sequences have failed")
)

const sequenceLength = 150

func TestMain(m *testing.M) { lab.Main(m) }

// driverPath returns the driver, which is linked statically so that it runs in an empty root.
func driverPath(t testing.TB) string { return lab.Build(t, "test/sequences/driver", "CGO_ENABLED=0") }

// eachUser runs a test as root and as an ordinary user.
func eachUser(t *testing.T, test func(*testing.T, *lab.Box)) {
	if os.Geteuid() != 0 {
		lab.Skip(t, "this test needs root, to inspect files of any mode")
	}
	lab.EachUser(t, test)
}

// trySequences draws sequences, and reports the shortest form of each that fails.
func trySequences(t *testing.T, g generator, try func([]call.Call) error) {
	failed := 0
	for n := 0; n*sequenceLength < *stepCount && failed < *failures; n++ {
		seed := *firstSeed + uint64(n)
		g.Rand = rand.New(rand.NewPCG(seed, 0))
		steps := g.sequence(sequenceLength)
		if err := try(steps); err != nil {
			failed++
			steps, err = shorten(steps, err, try)
			var text strings.Builder
			for _, step := range steps {
				fmt.Fprintf(&text, "\n%v", step)
			}
			t.Errorf("seed %d: %v, in:%s", seed, err, &text)
		}
	}
}

// run is a running driver.
type run struct {
	cmd    *exec.Cmd
	tree   string
	in     io.WriteCloser
	out    *json.Decoder
	stderr strings.Builder
	limit  *time.Timer
}

// start starts a driver, and waits until it is ready.
func start(t testing.TB, cmd *exec.Cmd, tree string) (*run, error) {
	in, err := cmd.StdinPipe()
	lab.Check(t, err)
	out, err := cmd.StdoutPipe()
	lab.Check(t, err)
	r := &run{cmd: cmd, tree: tree, in: in, out: json.NewDecoder(out)}
	cmd.Stderr = &r.stderr
	lab.Check(t, cmd.Start())
	r.limit = time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	_, err = r.receive()
	return r, err
}

func (r *run) do(c call.Call) (call.Result, error) {
	c.Path, c.Path2 = strings.Replace(c.Path, "$TREE", r.tree, 1), strings.Replace(c.Path2, "$TREE", r.tree, 1)
	_ = json.NewEncoder(r.in).Encode(c) // If the driver has ended, receive says why.
	return r.receive()
}

func (r *run) receive() (result call.Result, err error) {
	if err := r.out.Decode(&result); err != nil {
		return result, fmt.Errorf("the driver did not answer (%w): %w", err, r.stop())
	}
	return result, nil
}

// stop ends the run. It does nothing if the run has ended.
func (r *run) stop() error {
	if r.cmd.ProcessState != nil {
		return nil
	}
	defer r.limit.Stop()
	_ = r.in.Close() // Wait reports a driver that failed.
	if err := r.cmd.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, &r.stderr)
	}
	return nil
}
