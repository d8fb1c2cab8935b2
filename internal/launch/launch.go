//go:build linux

// Package launch is the one path from a command line to a sandbox. sbxc run, learn and mcp
// all take it:
//
//	load → verify → resolve → boundary → audit → session
//
// [Prepare] takes the first four steps, once for each policy. [Launcher.Run] takes the last
// two, once for each command.
package launch

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch/review"
	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Request holds the flags that run, learn and mcp have in common.
type Request struct {
	// Ref names the policy or the bundle.
	Ref      string
	Compiler Compiler
	bundleref.Trust
	// Boundary and Approver switch their checks on if they are not empty.
	Boundary, Approver string
	// CAFiles hold more root certificates for upstream servers.
	CAFiles []string
	Audit   audit.Config
	// Options apply to every run. Their Args are used only to record a refusal.
	Options runner.Options
}

// Launcher runs commands under one policy. It is safe for concurrent use.
type Launcher struct {
	bundle   *bundle.Bundle
	options  runner.Options
	audit    audit.Config
	approver string
	// digest returns the bundle's, which takes a while for one that was compiled in memory.
	digest func() string
	// boundary is nil without one.
	boundary *boundaryCheck
}

// Prepare loads a policy and checks it. A refusal is recorded in the audit log.
func Prepare(r Request) (*Launcher, error) {
	l, err := prepare(r)
	if err != nil {
		return nil, r.refuse(r.Ref, err)
	}
	return l, nil
}

func (r Request) auditConfig() audit.Config {
	r.Audit.Boundary = r.Boundary
	return r.Audit
}

// refuse records a run that was refused before it had a bundle, and returns the reason.
func (r Request) refuse(name string, reason error) error {
	return r.auditConfig().Refuse(name, r.Options, reason)
}

func prepare(r Request) (*Launcher, error) {
	source, err := r.Compiler.Load(r.Ref)
	if err != nil {
		return nil, err
	}
	return newLauncher(r, source)
}

// newLauncher takes the steps after loading. Each file that a step relies on is protected,
// so that no run can change the rules of the next.
func newLauncher(r Request, source *bundleref.Source) (l *Launcher, err error) {
	l = &Launcher{bundle: source.Bundle, options: r.Options, audit: r.auditConfig(), approver: r.Approver}
	l.digest = sync.OnceValue(func() string { return l.bundle.Digest() })
	l.options.ReapLater = orphansAreReaped()
	if log := r.Audit.File; log != "" && log != os.DevNull {
		l.options.Deny = append(slices.Clip(l.options.Deny), log)
	}
	l.Protect(source.Files...)
	l.Protect(review.CommandFiles(r.Approver)...)
	if err := l.trustRoots(r.CAFiles); err != nil {
		return nil, err
	}
	verified, err := source.Verify(r.Trust, false)
	if err != nil {
		return nil, err
	} else if r.Signers != "" {
		l.audit.Signer = verified.Signer.Principals + " " + verified.Signer.Fingerprint
		l.Protect(r.Signers)
	}
	l.options.PolicyFile = source.StateFile()
	if l.bundle == nil {
		if l.bundle, err = r.Compiler.Compile(source.Policy); err != nil {
			return nil, err
		}
	}
	if r.Boundary == "" {
		return l, nil
	}
	limit, err := r.Compiler.LoadBoundary(r.Boundary)
	if err != nil {
		return nil, fmt.Errorf("the boundary: %w", err)
	}
	l.Protect(limit.Files...)
	l.boundary = &boundaryCheck{compiler: r.Compiler, source: source, limit: limit.Policy}
	resolution, err := l.Resolve()
	if err != nil {
		return nil, err
	}
	return l, l.boundary.check(resolution)
}

// Protect keeps the commands from changing some files.
func (l *Launcher) Protect(paths ...string) {
	l.options.Protect = append(slices.Clip(l.options.Protect), paths...)
}

// Policy returns the policy that the commands run under.
func (l *Launcher) Policy() *policy.Policy { return l.bundle.Manifest.Policy }

// DefaultQuota sets a quota that the policy does not state, and that the runner reads from the policy itself. It must be
// called before the first run. The audit log still names the bundle as it was loaded.
func (l *Launcher) DefaultQuota(name policy.QuotaName, limit policy.Limit) {
	if _, stated := l.Policy().Quotas[name]; stated {
		return
	}
	l.digest()
	bounded, p := *l.bundle, *l.Policy()
	p.Quotas = map[policy.QuotaName]policy.Limit{name: limit}
	maps.Copy(p.Quotas, l.Policy().Quotas)
	bounded.Manifest.Policy = &p
	l.bundle = &bounded
}

// Resolve returns the policy as a run would enforce it now.
func (l *Launcher) Resolve() (*runner.Resolution, error) { return runner.Resolve(l.bundle, l.options) }

// Command is one command to run. A nil stream is /dev/null.
type Command struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Result is the outcome of a run.
type Result struct {
	// Run is the run's id in the audit log, and for sbxc undo.
	Run string `json:"run"`
	*runner.Result
}

// Run runs a command to its end, and records it in the audit log. Without an approver's
// command, every access that needs approval is denied.
//
// There is always a result. The error says why the command did not start, or else that the
// last audit record was lost.
func (l *Launcher) Run(ctx context.Context, c Command) (Result, error) {
	options := l.options
	options.ID = audit.NewRunID()
	options.Args, options.Stdin, options.Stdout, options.Stderr = c.Args, c.Stdin, c.Stdout, c.Stderr
	approver := l.newApprover(c.Args)
	if l.approver != "" {
		options.Approve = approver.Approve
	}
	outcome, err := l.run(ctx, options, approver, runner.Run)
	return Result{options.ID, outcome.Result}, err
}

// outcome is the result of a run, and what it enforced.
type outcome struct {
	*runner.Result
	// resolution is nil if the command did not start.
	resolution *runner.Resolution
	// attempted is what a command that did not start would have run under, if the launch got that far.
	attempted *runner.Resolution
}

// run records a run in the audit log around the function that starts its session.
func (l *Launcher) run(ctx context.Context, options runner.Options, approver *review.Approver, start audit.Launcher) (o outcome, err error) {
	// The links may have changed since Prepare, so this judges the resolution that is enforced.
	options.Admit = func(resolution *runner.Resolution) error {
		o.resolution = resolution
		approver.Bind(resolution)
		return l.boundary.check(resolution)
	}
	options.Suggest = func(access policy.Access) string { return fixFor(o.resolution.Decider, access, options.Approve != nil) }
	if o.Result, err = l.audit.Run(ctx, l.bundle, options, start); o.Result == nil {
		return outcome{Result: audit.NotStarted(err), attempted: o.resolution}, err
	}
	return o, err
}

func (l *Launcher) newApprover(args []string) *review.Approver {
	return &review.Approver{Command: l.approver, Policy: l.Policy().Name, Args: args}
}
