package sequences

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

// These steps end the run.
const (
	// restart starts another run on the same tree.
	restart = "restart"
	// undo has sbxc take the run's changes back. It is a sequence's last step.
	undo = "undo"
)

// runLimit only keeps a test from hanging, even under emulation on a busy machine.
const runLimit = 5 * time.Minute

// errRunFailed tells a run that broke from one that broke a promise.
var errRunFailed = errors.New("the run failed")

// driverPath returns the driver, which is linked statically so that it runs in an empty root.
func driverPath(t testing.TB) string { return lab.Build(t, "test/sequences/driver", "CGO_ENABLED=0") }

// sandbox says how the driver is run under sbxc.
type sandbox struct {
	sbxc string
	// storm has signals interrupt the driver's calls.
	storm bool
	// oldKernel hides what seccomp has gained since Linux 5.13.
	oldKernel bool
}

// start runs the driver under a policy, in a directory.
func (s sandbox) start(b *lab.Box, policy, tree string) (*run, error) {
	cmd := b.Command(s.sbxc, "run", policy, "--", driverPath(b.T), fmt.Sprint("-storm=", s.storm), tree)
	return start(b.T, cmd, tree, s.launch)
}

// writePolicies returns the policy file of each variant, given the entries of paths that they share.
func writePolicies(b *lab.Box, variants []variant, entries string) map[variant]string {
	policies := map[variant]string{}
	for _, v := range variants {
		policies[v] = b.Policy(fmt.Sprintf(`capabilities = ["full_file"]
paths {
  write   = ["./"]
  execute = [%q]
  %s
  %s
}
quota {
  timeout = "%.0fs"
  %s
}
%s`, driverPath(b.T), entries, v.paths, runLimit.Seconds(), v.quota, v.blocks))
	}
	return policies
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

// start has a driver launched, and waits until it is ready.
func start(t testing.TB, cmd *exec.Cmd, tree string, launch func(*exec.Cmd) error) (*run, error) {
	in, err := cmd.StdinPipe()
	lab.Check(t, err)
	out, err := cmd.StdoutPipe()
	lab.Check(t, err)
	if file, ok := out.(*os.File); ok {
		// This makes reads block in the kernel, which wakes a thread sooner than Go's poller does.
		file.Fd()
	}
	r := &run{cmd: cmd, tree: tree, in: in, out: json.NewDecoder(out)}
	cmd.Stderr = &r.stderr
	lab.Check(t, launch(cmd))
	r.limit = time.AfterFunc(runLimit, func() { _ = cmd.Process.Kill() })
	_, err = r.receive()
	return r, err
}

// do has the driver make one call.
func (r *run) do(c call.Call) (call.Result, error) {
	results, err := r.doAll([]call.Call{c})
	if err != nil {
		return call.Result{}, err
	}
	return results[0], nil
}

func (r *run) doAll(calls []call.Call) ([]call.Result, error) {
	r.send(calls)
	return r.receive()
}

func (r *run) send(calls []call.Call) {
	calls = slices.Clone(calls)
	for i, c := range calls {
		calls[i].Path, calls[i].Path2 = strings.Replace(c.Path, "$TREE", r.tree, 1), strings.Replace(c.Path2, "$TREE", r.tree, 1)
	}
	_ = json.NewEncoder(r.in).Encode(calls) // If the driver has ended, receive says why.
}

func (r *run) receive() (results []call.Result, err error) {
	if err := r.out.Decode(&results); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: the driver did not answer: %w", errRunFailed, err), r.stop())
	}
	return results, nil
}

// stop ends the run. It does nothing if the run has ended.
func (r *run) stop() error {
	if r.cmd.ProcessState != nil {
		return nil
	}
	defer r.limit.Stop()
	_ = r.in.Close() // Wait reports a driver that failed.
	if err := r.cmd.Wait(); err != nil {
		// Hundreds of reports of refused changes may come before the cause.
		lines := slices.DeleteFunc(strings.Split(r.stderr.String(), "\n"), func(line string) bool { return strings.HasPrefix(line, "sbxc: denied: ") })
		return fmt.Errorf("%w: %w: %s", errRunFailed, err, strings.Join(lines, "\n"))
	}
	return nil
}
