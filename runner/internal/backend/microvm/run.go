package microvm

import (
	"cmp"
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// run is a session in the guest that has one command, and ends with it.
type run struct {
	*engine
	streams *streams
	// started gets the outcome of the start.
	started chan error

	mu    sync.Mutex
	tries protocol.NetworkTries
	ended *protocol.Ended
}

// maxLookups bounds the names that a guest can have init keep.
const maxLookups = 256

// Start boots a machine and starts the command in it. The monitor's exit is then the end of the command.
func (b Backend) Start(s *backend.Sandbox) (_ backend.Started, err error) {
	r, command := &run{started: make(chan error, 2)}, s.Workload.Process
	if r.streams, err = openStreams(s.Handles.Stdio, &command, func(order protocol.Order) { r.order(command.ID, order) }); err != nil {
		return backend.Started{}, err
	}
	if r.engine, err = b.boot(s, r.report); err != nil {
		return backend.Started{}, err
	}
	go r.Serve()
	go func() {
		end := r.AwaitEnd()
		r.end(&end)
		r.started <- errors.New("the microVM ended before the command started")
		r.kill()
	}()
	r.Order(&protocol.Order{Start: &command}, r.streams.guestEnds)
	if err := <-r.started; err != nil {
		return backend.Started{}, err
	}
	r.streams.start()
	return backend.Started{
		PID: r.pid, Outcome: r.outcome, Tries: r.triesSoFar,
		Signal: func(signal unix.Signal, group bool) {
			r.order(command.ID, protocol.Order{Signal: signal, Group: group})
		},
	}, nil
}

func (r *run) order(id protocol.ProcessID, order protocol.Order) {
	// A command that was stopped in the guest would seem to hang.
	if signal := order.Signal; signal != unix.SIGTSTP && signal != unix.SIGTTIN && signal != unix.SIGTTOU && signal != unix.SIGSTOP {
		order.Process = id
		r.Order(&order, nil)
	}
}

// report is called with the relay's lock held.
func (r *run) report(report *protocol.Report, descriptors ...protocol.Descriptor) {
	switch {
	case report.Tries != nil:
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.tries.Address = r.tries.Address || report.Tries.Address; len(r.tries.Lookups) < maxLookups {
			r.tries.Lookups = append(r.tries.Lookups, report.Tries.Lookups...)
		} else {
			r.tries.Unlisted += len(report.Tries.Lookups)
		}
	case report.Failed != nil:
		r.started <- report.Failed
	case report.Started != nil:
		r.started <- r.streams.takeTerminal(protocol.Descriptors(descriptors).One(protocol.TerminalMaster))
	case report.Ended != nil && !report.Gone:
		r.end(report.Ended)
		go r.order(report.Process, protocol.Order{Kill: true})
	case report.Gone:
		r.end(report.Ended)
		go func() {
			r.streams.drain()
			r.kill()
		}()
	}
}

func (r *run) end(ended *protocol.Ended) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = cmp.Or(r.ended, ended)
}

func (r *run) outcome() *protocol.Ended {
	r.mu.Lock()
	ended := cmp.Or(r.ended, &protocol.Ended{Lost: "the guest has exited"})
	r.mu.Unlock()
	if ended.Lost != "" {
		ended.Lost = "the microVM has stopped" + r.lastWords()
	}
	return ended
}

func (r *run) triesSoFar() *protocol.NetworkTries {
	r.mu.Lock()
	defer r.mu.Unlock()
	if tries := r.tries; tries.Address || tries.Lookups != nil {
		return &tries
	}
	return nil
}
