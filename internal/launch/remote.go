//go:build linux

package launch

import (
	"context"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/runner"
)

// Remote is a command of a session that another process holds.
type Remote = foreground.Remote

// RunRemote is sbxc exec: it runs the command that start starts on this process's streams, as [RunJob] does.
func RunRemote(ctx context.Context, c runner.Command, start func(context.Context, runner.Command) (Remote, error)) (status int, err error) {
	signals := foreground.CatchSignals()
	defer signals.Finish()
	result, err := signals.RunRemote(ctx, c, start)
	if err != nil {
		result = audit.NotStarted(err)
	}
	return result.Exit, err
}
