package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace"
)

// closingUploads is how long the end of a session waits for uploads that its commands have finished sending.
const closingUploads = 5 * time.Second

// Session is one sandbox in which many commands run, at once or in turn. They share its files, its scratch space, its
// network and its quotas. It is safe for concurrent use.
type Session struct {
	commands *dispatcher
	env      *sessionEnv

	done   chan struct{}
	result Result
}

// Open starts a sandbox that has no command yet. The options are those of a run, without the command and its streams.
// [Options.Notify] gets the events that belong to no running command. The session ends with the context, with
// [Session.Close], or at a quota that bounds all of it. An error is a [*StartError].
func Open(ctx context.Context, b *bundle.Bundle, options Options) (*Session, error) {
	s, err := open(ctx, b, options)
	if err != nil {
		return nil, startErrorOf(err)
	}
	return s, nil
}

func open(ctx context.Context, b *bundle.Bundle, options Options) (*Session, error) {
	switch {
	case !initialised.Load():
		return nil, errors.New("runner.Init was not called; call it first in main")
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case options.Args != nil || options.Stdin != nil || options.Stdout != nil || options.Stderr != nil || options.Terminal:
		return nil, errors.New("a session has no command or streams of its own; give them to Exec")
	case options.Trace || options.Observe != nil:
		return nil, errors.New("a session cannot be traced; trace one command with a run")
	}
	c, err := newConfig(b, options)
	if err != nil {
		return nil, err
	}
	c.takesOrders = true
	core, err := openSession(ctx, c, newEventLog(options.Notify))
	if err != nil {
		return nil, err
	}
	s := &Session{commands: newDispatcher(core), done: make(chan struct{})}
	s.env = newSessionEnv(c, core.plan, core.network, workspace.CopyGitIncludes(core.plan, c.getenv("XDG_CONFIG_HOME")))
	var over context.CancelFunc
	s.commands.over, over = context.WithCancel(context.Background())
	if err := core.start(ctx, nil); err != nil {
		over()
		core.teardown()
		core.close()
		return nil, err
	}
	go s.supervise(ctx, over)
	return s, nil
}

// supervise waits for the end of the session, and completes its result.
func (s *Session) supervise(ctx context.Context, over func()) {
	defer close(s.done)
	core, result := s.commands.session, &s.result
	ended := core.waitWith(ctx, s.commands.readReports)
	reason := core.stopper.current()
	if reason.cause == "" {
		reason = endReason(core.config.policy, ended)
	}
	closed := reason == sessionClosed
	s.commands.endAll(reason)
	over()
	if closed {
		drainCtx, cancel := context.WithTimeout(ctx, closingUploads)
		core.drainUploads(drainCtx, ended)
		cancel()
		reason = stopReason{cause: Exited}
	}
	result.Usage = core.usage(ended)
	s.commands.sealing.Wait()
	core.teardown()
	core.stopper.finish()
	conclude(result, core.config.policy, &protocol.Ended{}, reason)
	result.Usage.Upload, result.Usage.Download = core.network.Traffic()
	result.Enforcement = core.enforcement
	result.Changes = core.reviewChanges(ctx)
	core.close()
	core.events.fill(result)
}

var sessionClosed = stopReason{cause: Cancelled, message: "the session was closed"}

// Exec starts a command, and returns once it is running. The end of the context ends the command and all that it
// started, and not the session. An error is a [*StartError].
func (s *Session) Exec(ctx context.Context, command Command) (*Process, error) {
	p, err := exec(ctx, s.commands, s.env, command)
	if err != nil {
		return nil, startErrorOf(err)
	}
	return p, nil
}

// Files returns the session's file calls.
func (s *Session) Files() Files { return Files{commands: s.commands} }

// Workspace returns the real path of the workspace, which is the same in the sandbox.
func (s *Session) Workspace() string { return s.commands.plan.Layout.Workspace }

// Port returns the host's address for a port of network.listen.
func (s *Session) Port(port uint16) (netip.AddrPort, error) {
	if address, published := s.commands.network.Published(port); published {
		return address, nil
	}
	return netip.AddrPort{}, cmp.Or(s.checkListen(port), fmt.Errorf("port %d has no address on the host, because the session binds none; use Dial", port))
}

// Dial connects to a port of network.listen, in any [PortMode]. The connection counts against the network's quotas.
func (s *Session) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if err := s.checkListen(port); err != nil {
		return nil, err
	}
	return s.commands.network.Dial(ctx, port)
}

func (s *Session) checkListen(port uint16) error {
	if !slices.Contains(s.commands.config.bundle.Network.Listen, port) {
		return fmt.Errorf("the policy does not publish port %d; add it to network.listen", port)
	}
	return nil
}

// Close ends every command, and returns the session's result once nothing of the sandbox is left. The cause is [Exited]
// unless the session had ended before.
func (s *Session) Close() *Result {
	s.commands.stopper.stop(sessionClosed)
	return s.Wait()
}

// Wait waits until the session has ended and nothing of it is left. The result has its usage, and the denials and
// warnings that no command's result has.
func (s *Session) Wait() *Result {
	<-s.done
	return &s.result
}

// Done is closed when [Session.Wait] would return.
func (s *Session) Done() <-chan struct{} { return s.done }
