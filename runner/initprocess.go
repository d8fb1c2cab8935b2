package runner

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/initstart"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const initAdvice = "a program that embeds the runner must call runner.Init before anything else in main"

// initProcess is the supervisor's handle on a sandbox's init.
type initProcess struct {
	channel *protocol.Channel

	// mu keeps the id from being signalled after it may have been reused.
	mu  sync.Mutex
	pid int
}

func startInit() (*initProcess, error) {
	started, err := initstart.Take()
	switch failed, spawning := errors.AsType[*spawn.Error](err); {
	case spawning && failed.Step == spawn.StepExec:
		return nil, fmt.Errorf("cannot start this program again as the sandbox's init: %w; it needs /proc, and a binary that the user may execute", err)
	case spawning:
		return nil, explainNamespaces(err)
	case err != nil:
		return nil, fmt.Errorf("cannot start the sandbox's init: %w", err)
	}
	return &initProcess{channel: protocol.Open(started.Control), pid: started.PID}, nil
}

// order ignores errors: an init that is gone is noticed by the reader of reports.
func (p *initProcess) order(order protocol.Order) { _ = protocol.Send(p.channel, &order) }

// kill ends init, and with it every process of the sandbox.
func (p *initProcess) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pid != 0 {
		_ = unix.Kill(p.pid, unix.SIGKILL)
	}
}

// end kills init, and waits until the sandbox is gone.
func (p *initProcess) end() {
	p.kill()
	p.mu.Lock()
	defer p.mu.Unlock()
	spawn.Reap(p.pid)
	p.pid = 0
	p.channel.Close()
}
