package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/internal/launch/review"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// observeFlags are the flags of run that watch a workload or hold back its changes.
type observeFlags struct {
	trace, dryRun, review bool
	approver              review.Approver

	policy   *policy.Policy
	approved bool
}

func (f *observeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.trace, "trace", false, "also report refused files and system calls, each with the edit that would allow it")
	flags.BoolVar(&f.dryRun, "dry-run", false, "list the writes and throw them away, and refuse requests that change things")
	flags.BoolVar(&f.review, "review", false, "show the writes as a diff, and apply them if they are approved")
	f.registerApprover(cmd)
}

func (f *observeFlags) registerApprover(cmd *cobra.Command) {
	cmd.Flags().Func("approver", "ask the shell command `CMD` in place of the terminal: JSON on its standard input, and status 0 approves", func(command string) error {
		if f.approver.Command = command; command == "" {
			return errors.New("name a command")
		}
		return nil
	})
}

func (f *observeFlags) apply(b *bundle.Bundle, options *runner.Options) (err error) {
	if f.dryRun && f.review {
		return errors.New("--dry-run throws writes away, and --review applies them; choose one")
	}
	f.policy = b.Manifest.Policy
	f.approver.Policy, f.approver.Args = f.policy.Name, options.Args
	if f.approver.Workspace, err = filepath.Abs(options.Workspace); err != nil {
		return err
	}
	options.Trace, options.DryRun = f.trace, f.dryRun
	if f.approver.Command != "" {
		options.Protect = append(options.Protect, f.approver.Shield(f.policy.Decider(realLayout(f.approver.Workspace)))...)
	}
	asks := slices.ContainsFunc(f.policy.Egress, func(e policy.Egress) bool { return e.Approve })
	if asks && (f.approver.Command != "" || foreground.HasTerminal()) {
		options.Approve = f.approver.Approve
	}
	if f.review {
		options.Review = func(ctx context.Context, changes []runner.Change) bool {
			f.approved = f.approver.Review(ctx, changes)
			return f.approved
		}
	}
	return nil
}

// run runs the command in the foreground.
func (f *observeFlags) run(ctx context.Context, b *bundle.Bundle, options runner.Options) (*runner.Result, error) {
	if options.Approve != nil && f.approver.Command == "" {
		return foreground.RunAsking(ctx, b, options)
	}
	return foreground.Run(ctx, b, options)
}

func (f *observeFlags) conclude(result *runner.Result) {
	if len(result.Denials) > 0 {
		advice := suggest.NewAdvice(f.policy.Decider(realLayout(f.approver.Workspace)))
		for i := range result.Denials {
			result.Denials[i].Fix = advice.Add(result.Denials[i].Access)
		}
		if f.trace {
			advice.Print(os.Stderr)
		}
	}
	switch {
	case f.dryRun:
		review.SummariseDryRun(os.Stderr, result.Changes)
	case f.review:
		review.Summarise(os.Stderr, result.Changes, f.approved)
	}
	if !f.trace && failedByItself(result) && term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprintln(os.Stderr, "sbxc: the command failed; --trace shows any file or system call that the sandbox refused")
	}
}

// failedByItself leaves out a command that was stopped, or told to end.
func failedByItself(result *runner.Result) bool {
	told := []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL, syscall.SIGPIPE, syscall.SIGTERM}
	return result.Exit != 0 && result.Message == "" && !slices.Contains(told, syscall.Signal(result.Exit-128))
}

// realLayout returns the places of ~/ and ./ as a launch finds them.
func realLayout(workspace string) policy.Layout {
	resolve := func(path string) string {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			return real
		}
		return filepath.Clean(path)
	}
	layout := policy.Layout{Home: resolve(os.Getenv("HOME")), Workspace: resolve(workspace), Links: map[string]string{}}
	for link := range policy.AssumedLayout().Links {
		if target := resolve(link); target != link {
			layout.Links[link] = target
		}
	}
	return layout
}
