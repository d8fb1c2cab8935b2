package foreground

import (
	"context"
	"net"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/sbxc/sbxc/runner"
)

// Remote is a command that another process supervises.
type Remote interface {
	Workload
	Resize(runner.TerminalSize)
}

// RunRemote is like [Signals.Run] for a command that another process supervises. start gets the command with
// its streams, its terminal and Notify set.
func (s *Signals) RunRemote(ctx context.Context, c runner.Command, start func(context.Context, runner.Command) (Remote, error)) (*runner.Result, error) {
	j := newJob(s)
	c.Stdin, c.Stdout, c.Stderr, c.Notify = os.Stdin, os.Stdout, os.Stderr, j.notify
	if sameFile(os.Stdout, os.Stderr) {
		c.Stderr = c.Stdout
	}
	var remote Remote
	switch controlling := isControllingTerminal(); {
	// A remote terminal carries both output streams, so neither may be redirected.
	case controlling && term.IsTerminal(1) && term.IsTerminal(2):
		master, slave := net.Pipe()
		j.relay = &relay{
			master: master, slave: slave, display: os.Stdout, outputMu: &j.outputMu,
			copySize: func() { remote.Resize(terminalSize()) },
			// The modes of the remote terminal are unknown, so messages wait until the command has ended.
			inLineMode: func() bool { return false },
		}
		c.Stdin, c.Stdout, c.Stderr, c.Terminal = slave, slave, slave, new(terminalSize())
	case controlling:
		c.Stdin = foregroundInput{}
	}
	return j.run(ctx, func(ctx context.Context) (_ Workload, err error) {
		remote, err = start(ctx, c)
		return remote, err
	})
}

func sameFile(a, b *os.File) bool {
	first, errA := a.Stat()
	second, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// terminalSize returns zero for a terminal that has no size.
func terminalSize() runner.TerminalSize {
	columns, rows, _ := term.GetSize(0)
	return runner.TerminalSize{Rows: uint16(max(rows, 0)), Columns: uint16(max(columns, 0))}
}

// foregroundInput reads the caller's terminal only in the foreground, because a read in the background stops this process.
type foregroundInput struct{}

func (foregroundInput) Read(buffer []byte) (int, error) {
	for {
		if ready := inputReady(200); ready && (inForeground() || !isControllingTerminal()) {
			return os.Stdin.Read(buffer)
		} else if ready {
			time.Sleep(backgroundInterval)
		}
	}
}
