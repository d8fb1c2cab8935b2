//go:build linux

package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/runner"
)

// maxCommands bounds the running commands of a sandbox, even if quota.processes does not.
const maxCommands = 128

// ErrNoInput is the error for input to a command that cannot take any.
var ErrNoInput = errors.New("the command's standard input is closed; to send input, start it with stdin enabled")

// CommandSpec is what a client chooses of a command.
type CommandSpec struct {
	Args     []string
	Env      map[string]string
	Dir, Tag string
	// Stdin keeps standard input open. A terminal's always is.
	Stdin    bool
	Terminal *runner.TerminalSize
	Timeout  time.Duration
}

// Command is a command that has started. It outlives the request that started it.
type Command struct {
	CommandSpec
	*launch.Process
	// PID names the command within its sandbox. It is not the kernel's process id.
	PID uint32

	output broadcast
	// input is nil if standard input was never open. typing admits one writer at a time.
	input  net.Conn
	typing chan struct{}
}

// Start starts a command, and subscribes to all of its output.
func (s *Sandbox) Start(spec CommandSpec) (*Command, *Subscription, error) {
	pid, err := s.reservePID()
	if err != nil {
		return nil, nil, err
	}
	c := &Command{CommandSpec: spec, PID: pid, typing: make(chan struct{}, 1)}
	command := runner.Command{
		Args: spec.Args, Dir: spec.Dir, Env: map[string]string{}, Terminal: spec.Terminal, Timeout: spec.Timeout,
		Stdout: c.output.writer(false), Stderr: c.output.writer(true),
	}
	maps.Copy(command.Env, s.Env)
	maps.Copy(command.Env, spec.Env)
	closeInput := func() {}
	if spec.Stdin || spec.Terminal != nil {
		own, theirs := net.Pipe()
		c.input, command.Stdin, closeInput = own, theirs, func() { theirs.Close() }
	}
	subscription := c.Subscribe()
	c.Process, err = s.Session.Exec(context.Background(), command, nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starting--; err != nil {
		closeInput()
		return nil, nil, err
	}
	s.commands[pid] = c
	go func() {
		<-c.Done()
		closeInput()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.commands, pid)
	}()
	return c, subscription, nil
}

func (s *Sandbox) reservePID() (uint32, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.commands)+s.starting >= maxCommands {
		return 0, fmt.Errorf("%w: a sandbox may run %d commands at once; end one first", ErrFull, maxCommands)
	}
	s.starting++
	s.lastPID++
	return s.lastPID, nil
}

// Commands returns the running commands, oldest first.
func (s *Sandbox) Commands() []*Command {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := slices.DeleteFunc(slices.Collect(maps.Values(s.commands)), func(c *Command) bool {
		select {
		case <-c.Done():
			return true
		default:
			return false
		}
	})
	slices.SortFunc(running, func(a, b *Command) int { return cmp.Compare(a.PID, b.PID) })
	return running
}

// Subscribe returns the command's output from now on. The caller must close the subscription.
func (c *Command) Subscribe() *Subscription { return c.output.subscribe() }

// SendInput returns once the command's input has taken all of the data, or the context has ended.
func (c *Command) SendInput(ctx context.Context, data []byte) error {
	if c.input == nil {
		return ErrNoInput
	}
	select {
	case c.typing <- struct{}{}:
		defer func() { <-c.typing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A pipe's deadline fails only once it is closed, and then so does the write.
	_ = c.input.SetWriteDeadline(time.Time{})
	interrupted := make(chan struct{})
	forget := context.AfterFunc(ctx, func() { _ = c.input.SetWriteDeadline(time.Now()); close(interrupted) })
	_, err := c.input.Write(data)
	if !forget() {
		<-interrupted
	}
	if errors.Is(err, io.ErrClosedPipe) {
		return ErrNoInput
	}
	return err
}

// CloseInput lets the command see the end of its standard input.
func (c *Command) CloseInput() {
	if c.input != nil {
		c.input.Close()
	}
}
