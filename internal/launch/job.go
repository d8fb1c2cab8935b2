//go:build linux

package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/term"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/internal/launch/review"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Job holds the flags that only sbxc run has.
type Job struct {
	Trace, DryRun, Review bool
	// Report is the file for the outcome as JSON, or empty.
	Report string
}

// RunJob is sbxc run: it runs the request's command on this process's streams, as a shell
// would. It returns the exit status, and an error to print if there is one.
func RunJob(ctx context.Context, r Request, job Job) (status int, err error) {
	signals := foreground.CatchSignals()
	defer signals.Finish()
	r.Options.ID, r.Audit.Mode = audit.NewRunID(), job.mode()
	report, err := createReport(job.Report)
	if err != nil {
		return runner.ExitRefused, r.refuse(r.Ref, err)
	}
	if report != nil {
		defer report.Close()
		r.Options.Protect = append(slices.Clip(r.Options.Protect), job.Report)
	}
	result, err := runJob(ctx, signals, r, job)
	if result == nil {
		result = audit.NotStarted(err)
	}
	if reportErr := writeReport(report, Result{r.Options.ID, result}); reportErr != nil {
		return runner.ExitRefused, errors.Join(err, reportErr)
	}
	return result.Exit, err
}

func (job Job) mode() audit.Mode {
	switch {
	case job.DryRun:
		return audit.DryRun
	case job.Review:
		return audit.Review
	}
	return ""
}

func runJob(ctx context.Context, signals *foreground.Signals, r Request, job Job) (*runner.Result, error) {
	if job.DryRun && job.Review {
		return nil, r.refuse(r.Ref, errors.New("--dry-run throws writes away, and --review applies them; choose one"))
	}
	var l *Launcher
	if err := signals.Prepare(func() (err error) {
		l, err = prepare(r)
		return err
	}); err != nil {
		return nil, r.refuse(r.Ref, err)
	}
	options, approver, approved := l.options, l.newApprover(r.Options.Args), false
	options.Trace, options.DryRun = job.Trace, job.DryRun
	if job.Review {
		options.Review = func(ctx context.Context, changes []runner.Change) bool {
			approved = approver.Review(ctx, changes)
			return approved
		}
	}
	o, err := l.runInForeground(ctx, signals, options, approver)
	if o.resolution != nil {
		approver.MarkKept(o.Changes)
		job.summarise(o, approved)
	} else if o.attempted != nil && errors.Is(err, fs.ErrPermission) {
		printHint(ownerHint(o.attempted))
	}
	return o.Result, err
}

// runInForeground asks for approval through the approver's command, or else on the terminal.
func (l *Launcher) runInForeground(ctx context.Context, signals *foreground.Signals, options runner.Options, approver *review.Approver) (outcome, error) {
	start := signals.Run
	if asksForApproval(l.Policy()) {
		if l.approver != "" {
			options.Approve = approver.Approve
		} else if foreground.HasTerminal() {
			options.Approve, start = approver.Approve, signals.RunInteractive
		}
	}
	return l.run(ctx, options, approver, start)
}

func asksForApproval(p *policy.Policy) bool {
	return slices.ContainsFunc(p.Egress, func(e policy.Egress) bool { return e.Approve }) ||
		slices.ContainsFunc(p.Paths, func(r policy.PathRule) bool { return r.Kind == policy.PathApprove })
}

// addFixes adds to each denial the edit that would allow it. It returns nil if there is none.
func addFixes(decider *policy.Decider, denials []runner.Denial) *suggest.Advice {
	if len(denials) == 0 {
		return nil
	}
	advice := suggest.NewAdvice(decider)
	for i := range denials {
		switch d := &denials[i]; {
		// A lookup has no port, so the edit grants the default one.
		case d.Lookup != "":
			d.Fix = advice.Add(policy.Access{Verb: policy.Connect, Host: d.Lookup, Port: 443})
		// A refused change has had its fix printed, and the reason that git's rules give includes theirs.
		case d.Access.Verb != "" && d.Fix == "":
			if cause := decider.Decide(d.Access).Cause; cause != policy.CausePathGit && cause != policy.CausePathGitContent {
				d.Fix = advice.Add(d.Access)
			}
		}
	}
	return advice
}

// summarise completes the denials, and prints what the flags ask for.
func (job Job) summarise(o outcome, approved bool) {
	if advice := addFixes(o.resolution.Decider, o.Denials); advice != nil && job.Trace {
		advice.Print(foreground.Stderr)
	}
	switch {
	case job.DryRun:
		review.SummariseDryRun(foreground.Stderr, o.Changes)
	case job.Review:
		review.Summarise(foreground.Stderr, o.Changes, approved)
	}
	failed := failedByItself(o.Result)
	if failed {
		printHint(subdirectoryHint(o.resolution))
		printHint(ownerHint(o.resolution))
	}
	if failed && !job.Trace && o.Enforcement.Runtime == "" && term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprintln(foreground.Stderr, "sbxc: the command failed; --trace shows any file or system call that the sandbox refused")
	}
}

// failedByItself excludes a command that the sandbox stopped, or that a signal told to end.
func failedByItself(result *runner.Result) bool {
	endSignals := []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL, syscall.SIGPIPE, syscall.SIGTERM}
	return result.Exit != 0 && result.Message == "" && !slices.Contains(endSignals, syscall.Signal(result.Exit-128))
}
