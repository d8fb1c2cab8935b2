//go:build linux

package launch

import (
	"context"
	"os"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Observed describes a run whose accesses are watched.
type Observed struct {
	// Policy is the one that is enforced.
	Policy  *policy.Policy
	Observe func(runner.Observation)
	Notify  func(runner.Event)
}

// RunObserved is the launch of sbxc learn. It runs the request's command in the foreground, with its output on
// standard error. The function describe gets a launcher of the empty policy, from which it can learn the layout.
// There is always a result.
func RunObserved(ctx context.Context, r Request, describe func(*Launcher) (Observed, error)) (result *runner.Result, started bool, err error) {
	signals := foreground.CatchSignals()
	defer signals.Finish()
	r.Audit.Mode, r.Options.AllowHome = audit.Learn, true
	var l *Launcher
	var observed Observed
	if err := signals.Prepare(func() (err error) {
		if l, err = newLauncher(r, &bundleref.Source{Policy: &policy.Policy{}}); err != nil {
			return err
		}
		if observed, err = describe(l); err != nil {
			return err
		}
		l.bundle, err = r.Compiler.Compile(observed.Policy)
		return err
	}); err != nil {
		return &runner.Result{Exit: runner.ExitRefused}, false, r.refuse("learn", err)
	}
	options := l.options
	options.Stdout, options.Observe, options.Notify = os.Stderr, observed.Observe, observed.Notify
	o, err := l.runInForeground(ctx, signals, options, l.newApprover(options.Args))
	return o.Result, o.resolution != nil, err
}
