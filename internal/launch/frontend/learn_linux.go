package frontend

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/sbxc/sbxc/internal/authoring/learn"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/runner"
)

// Learn is sbxc learn: it runs the request's command in the foreground, under a permissive
// policy that is derived from the request's, and proposes the policy that the command needs.
// The request's Ref may be empty. The proposal is nil if the command did not start.
func (c Compiler) Learn(ctx context.Context, r launch.Request, request learn.Request) (proposal *learn.Proposal, status int, err error) {
	var session *learn.Session
	result, started, err := launch.RunObserved(ctx, r, func(l *launch.Launcher) (observed launch.Observed, err error) {
		if session, err = c.newSession(l, r, request); err != nil {
			return observed, err
		}
		observed.Observe, observed.Notify = session.Observe, session.Notify
		observed.Policy, err = session.Permissive()
		return observed, err
	})
	if !started {
		return nil, result.Exit, err
	}
	proposal, proposeErr := session.Propose(result)
	if proposeErr != nil {
		return nil, runner.ExitRefused, errors.Join(err, proposeErr)
	}
	return proposal, result.Exit, err
}

// newSession takes only the layout from the launcher, because the base policy is never enforced.
func (c Compiler) newSession(l *launch.Launcher, r launch.Request, request learn.Request) (*learn.Session, error) {
	if r.Ref != "" {
		base, err := policyref.Load(r.Ref, c.Vars)
		if err != nil {
			return nil, err
		}
		l.Protect(base.Files...)
		if request.Base = base.Policy; base.File != nil {
			request.Extends, request.Given = "./"+filepath.Base(r.Ref), base.Given()
		}
	} else if c.Vars.Given() {
		return nil, errors.New("--var and --var-file set the variables of a policy, and none is named")
	}
	resolution, err := l.Resolve()
	if err != nil {
		return nil, err
	}
	request.Layout, request.Args, request.Resolve = resolution.Layout, r.Options.Args, r.Options.Resolve
	return learn.New(request)
}
