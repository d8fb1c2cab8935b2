//go:build linux

package launch

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/authoring/learn"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Learn is sbxc learn: it runs the request's command in the foreground, under a permissive
// policy that is derived from the request's, and proposes the policy that the command needs.
// The request's Ref may be empty. The proposal is nil if the command did not start.
func Learn(ctx context.Context, r Request, request learn.Request) (proposal *learn.Proposal, status int, err error) {
	signals := foreground.CatchSignals()
	defer signals.Finish()
	r.Audit.Mode = audit.Learn
	var l *Launcher
	var session *learn.Session
	if err := signals.Prepare(func() (err error) {
		l, session, err = prepareLearning(r, request)
		return err
	}); err != nil {
		return nil, runner.ExitRefused, r.refuse("learn", err)
	}
	options := l.options
	// Standard output is for the proposal.
	options.Stdout, options.Observe, options.Notify = os.Stderr, session.Observe, session.Notify
	o, err := l.runInForeground(ctx, signals, options, l.newApprover(options.Args))
	if o.resolution == nil {
		return nil, o.Exit, err
	}
	proposal, proposeErr := session.Propose(o.Result)
	if proposeErr != nil {
		return nil, runner.ExitRefused, errors.Join(err, proposeErr)
	}
	return proposal, o.Exit, err
}

func prepareLearning(r Request, request learn.Request) (*Launcher, *learn.Session, error) {
	r.Options.AllowHome = true
	// The base policy is never enforced, so only the empty policy is resolved, for the layout.
	l, err := newLauncher(r, &policyref.Source{Policy: &policy.Policy{}})
	if err != nil {
		return nil, nil, err
	}
	if r.Ref != "" {
		base, err := policyref.Load(r.Ref, r.Vars)
		if err != nil {
			return nil, nil, err
		}
		l.protect(base.Files()...)
		if request.Base = base.Policy; base.File != nil {
			request.Extends, request.Given = "./"+filepath.Base(r.Ref), base.Given()
		}
	} else if r.Vars.Given() {
		return nil, nil, errors.New("--var and --var-file set the variables of a policy, and none is named")
	}
	resolution, err := l.Resolve()
	if err != nil {
		return nil, nil, err
	}
	request.Layout, request.Args, request.Resolve = resolution.Layout, r.Options.Args, r.Options.Resolve
	session, err := learn.New(request)
	if err != nil {
		return nil, nil, err
	}
	permissive, err := session.Permissive()
	if err == nil {
		l.bundle, err = compile.ForLaunch(permissive)
	}
	return l, session, err
}
