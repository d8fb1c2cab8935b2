package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/tracelog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/streams"
	"github.com/sbxc/sbxc/runner/internal/workspace"
)

// process is one command of a session. It owns the arguments, the environment, the streams
// and the exit status.
type process struct {
	// spec gets its ID, Dir and Env, and trace is set, when a session starts the process.
	spec    protocol.Process
	trace   *tracelog.Log
	streams *streams.Streams
	policy  *policy.Policy
	events  *eventLog
}

// newProcess checks the command and its input, and opens its streams.
func newProcess(ctx context.Context, c *config, events *eventLog) (p *process, err error) {
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	switch {
	case len(c.Args) == 0 || c.Args[0] == "":
		return nil, errors.New("there is no command to run")
	case slices.ContainsFunc(c.Args, hasNUL) || slices.ContainsFunc(c.Env, hasNUL):
		return nil, errors.New("an argument or a variable holds a NUL byte, which no program can receive")
	}
	p = &process{spec: protocol.Process{Args: c.Args, Terminal: c.Terminal}, policy: c.policy, events: events}
	p.streams, err = streams.Open(ctx, streams.Request{
		Policy: c.policy, Args: c.Args, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Terminal: c.Terminal,
		PipeInputFile: c.backend.Traits().PipeFiles,
		BeforeStderr:  c.BeforeStderr,
		InputHashed:   func(digest string) { events.announce(Event{Kind: InputHashed, Message: digest}) },
	})
	return p, err
}

func (p *process) command() string { return p.spec.Args[0] }

// close waits for the last output. The process must be gone, or never have started.
func (p *process) close() {
	if !p.streams.Close() {
		p.events.warn("the end of the command's output was dropped, because nobody read it")
	}
}

// conclude sets the cause and the exit status. stopped is the supervisor's reason for
// ending the run, if it had one.
func (p *process) conclude(result *Result, ended *protocol.Ended, stopped stopReason, plan *resolve.Plan) {
	ended = p.withOutputError(ended)
	conclude(result, p.policy, ended, stopped)
	if result.Exit == 0 {
		return
	}
	if result.Cause == Exited {
		p.hintAtFailure(ended, plan)
	}
	if p.trace != nil {
		for _, hint := range p.trace.Hints() {
			p.events.warn(hint)
		}
	}
}

func conclude(result *Result, p *policy.Policy, ended *protocol.Ended, stopped stopReason) {
	reason := stopped
	if reason.cause == "" {
		reason = endReason(p, ended)
	}
	result.Cause, result.Quota, result.Message, result.Exit = reason.cause, reason.quota, reason.message, exitStatus(reason.cause, ended.Status)
}

// endReason returns why a command or a session has ended, by init's account.
func endReason(p *policy.Policy, ended *protocol.Ended) stopReason {
	switch {
	case ended.Fault != "":
		return stopReason{cause: Fault, message: ended.Fault}
	case ended.Quota != "":
		return quotaReached(p, ended.Quota)
	case ended.Lost != "":
		return stopReason{cause: Fault, message: ended.Lost}
	case ended.Status.Signaled():
		return stopReason{cause: Signalled}
	}
	return stopReason{cause: Exited}
}

// withOutputError accounts for output that the supervisor could not write to its file. The
// command saw only a broken pipe, or nothing if its last write fitted into the pipe.
func (p *process) withOutputError(ended *protocol.Ended) *protocol.Ended {
	err := p.streams.OutputError()
	if err == nil {
		return ended
	}
	changed, message := *ended, "cannot write the command's output: "+err.Error()
	unreported := ended.Fault == "" && ended.Quota == "" && (ended.Status == 0 || ended.Status.Signal() == syscall.SIGPIPE)
	switch {
	case errors.Is(err, streams.ErrFileSize):
		p.events.warn("an output file reached " + p.policy.DescribeQuota(policy.QuotaFileSize))
		if unreported {
			// This is how RLIMIT_FSIZE ends a command that writes to the file itself.
			changed.Status = syscall.WaitStatus(syscall.SIGXFSZ)
		}
	case unreported:
		changed.Fault = message
	default:
		p.events.warn(message)
	}
	return &changed
}

func exitStatus(cause Cause, status syscall.WaitStatus) int {
	switch cause {
	case Exited:
		return status.ExitStatus()
	case Signalled:
		return 128 + int(status.Signal())
	case TimedOut:
		return ExitTimeout
	case OverQuota:
		return ExitQuota
	case Cancelled:
		return 128 + int(syscall.SIGKILL)
	}
	return ExitRefused
}

// hintAtFailure says what the sandbox may have had to do with a command's failure.
func (p *process) hintAtFailure(ended *protocol.Ended, plan *resolve.Plan) {
	if ended.Reached != "" {
		p.events.warn(quotaReached(p.policy, ended.Reached).message)
	}
	p.events.warn(workspace.WorktreeHint(plan))
}
