// Package initclient is the supervisor's handle on a sandbox's init: it starts init, exchanges
// messages with it, and ends it.
package initclient

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/initstart"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Client is a connection to one init.
type Client struct {
	channel *protocol.Channel

	// mu prevents the process id from being signalled after it may have been reused.
	mu  sync.Mutex
	pid int
}

// Start starts an init in new namespaces. It waits for its launch.
func Start() (*Client, error) {
	started, err := initstart.Take()
	switch failed, spawning := errors.AsType[*spawn.Error](err); {
	case spawning && failed.Step == spawn.StepExec:
		return nil, fmt.Errorf("cannot start this program again as the sandbox's init: %w; it needs /proc, and a binary that the user may execute", err)
	case spawning:
		return nil, explainNamespaces(err)
	case err != nil:
		return nil, fmt.Errorf("cannot start the sandbox's init: %w", err)
	}
	return &Client{channel: protocol.Open(started.Control), pid: started.PID}, nil
}

// PID returns init's process id, as the supervisor sees it.
func (c *Client) PID() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pid
}

// Launch sends the first message.
func (c *Client) Launch(launch *protocol.Launch, descriptors protocol.Descriptors) error {
	return endedEarly(protocol.Send(c.channel, launch, descriptors...))
}

// Order sends an order. It ignores errors: if init is gone, Receive says so.
func (c *Client) Order(order protocol.Order) { _ = protocol.Send(c.channel, &order) }

// Start orders a command to be started with its streams. If the order cannot be sent, init is killed, so that Receive says so.
func (c *Client) Start(p *protocol.Process, streams protocol.Descriptors) {
	if protocol.Send(c.channel, &protocol.Order{Process: p.ID, Start: p}, streams...) != nil {
		c.Kill()
	}
}

// Receive waits for the next report. It fails once init is gone.
func (c *Client) Receive() (*protocol.Report, protocol.Descriptors, error) {
	report, descriptors, err := protocol.Receive[protocol.Report](c.channel)
	return report, descriptors, endedEarly(err)
}

func endedEarly(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the sandbox's init ended early (%w): something killed it, such as a lack of memory, or a Go program that embeds the runner did not call runner.Init first in main", err)
}

// Kill kills init, and with it every process of the sandbox.
func (c *Client) Kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pid != 0 {
		_ = unix.Kill(c.pid, unix.SIGKILL)
	}
}

// Close kills init, and waits until it has exited. The client may be nil or closed.
func (c *Client) Close() {
	if pid := c.disconnect(); pid != 0 {
		spawn.Reap(pid)
	}
}

// CloseInBackground is Close without the wait. An init that has watched files sleeps for
// several milliseconds as it exits, while the kernel destroys its inotify instance.
func (c *Client) CloseInBackground() {
	if pid := c.disconnect(); pid != 0 {
		go spawn.Reap(pid)
	}
}

// disconnect kills init, and returns the process id that is left to reap, or 0.
func (c *Client) disconnect() (pid int) {
	if c == nil {
		return 0
	}
	c.Kill()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channel.Close()
	pid, c.pid = c.pid, 0
	return pid
}
