package initproc

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/registry"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/tracer"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// process is init's side of one command.
type process struct {
	channel  *protocol.Channel
	workload *confine.Workload
	handles  confine.Handles

	// These are set by start.
	backend.Started
	startTime time.Time

	mu sync.Mutex
	// cause is nil until it is known why the command ends.
	cause *endCause
}

// endCause is why init ended a command. It is zero for a command that ended by itself or
// on the supervisor's order.
type endCause struct {
	quota policy.QuotaName
	fault string
	// lost is as in [protocol.Ended].
	lost string
}

func newProcess(channel *protocol.Channel, launch *protocol.Launch, d protocol.Descriptors) *process {
	return &process{channel: channel, workload: confine.WorkloadOf(launch), handles: confine.Handles{
		Stdio:     [3]int{d.One(protocol.Stdin), d.One(protocol.Stdout), d.One(protocol.Stderr)},
		CgroupDir: d.One(protocol.CgroupDir), CgroupTasks: d.All(protocol.CgroupTasks),
	}}
}

// report ignores errors: if the supervisor is gone, the reader of orders notices.
func (p *process) report(r protocol.Report) {
	r.Process = p.workload.ID
	_ = protocol.Send(p.channel, &r)
}

// start has the session's back end start the command.
func (p *process) start(s *session) (err error) {
	p.handles.Landlock = s.rules.FD
	sandbox := &backend.Sandbox{Launch: s.launch, Root: s.root, Workload: p.workload, Handles: p.handles, AdaptFilter: s.adaptFilter}
	if p.Started, err = registry.Named(s.launch.Backend.Name).Start(sandbox); err != nil {
		return err
	}
	p.startTime = time.Now()
	for i, fd := range p.handles.Stdio {
		// Init keeps the terminal open, so that the end of the output is not a hang-up.
		if i != 0 || !p.workload.Terminal {
			unix.Close(fd)
		}
	}
	p.report(protocol.Report{Started: s.describeGuards()})
	return nil
}

// setCause records why the command ends, unless that is known already, and returns the
// cause that stands.
func (p *process) setCause(cause endCause) endCause {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause == nil {
		p.cause = &cause
	}
	return *p.cause
}

func (p *process) kill(cause endCause) {
	p.setCause(cause)
	p.signal(unix.SIGKILL, false)
}

func (p *process) signal(signal unix.Signal, group bool) {
	if p.Signal != nil && signal != unix.SIGKILL {
		p.Signal(signal, group)
		return
	}
	pid := p.PID
	if group {
		pid = -pid
	}
	// The process may have just exited.
	_ = unix.Kill(pid, signal)
}

// wait reaps orphans until the command ends. It must run on the goroutine that called start.
func (p *process) wait(s *session) unix.WaitStatus {
	trace, err := p.attachTracer(s)
	if err != nil {
		p.kill(endCause{fault: fmt.Sprintf("cannot trace the command: %v", err)})
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		if err != nil {
			continue
		}
		suspended := status.Stopped()
		if trace != nil {
			suspended = trace.Handle(pid, status)
		}
		switch {
		case pid != p.PID:
		case status.Exited() || status.Signaled():
			return status
		// The watchdog throttles the CPU with SIGSTOP, which is no suspension.
		case suspended && (status.StopSignal() != unix.SIGSTOP || s.launch.Watchdog.Millicores == 0):
			p.report(protocol.Report{Suspended: true})
		}
	}
}

// attachTracer resumes a command that is waiting for its tracer. It returns nil for a
// command that is not traced.
func (p *process) attachTracer(s *session) (*tracer.Tracer, error) {
	if !p.workload.Traced {
		return nil, nil
	}
	program, err := p.workload.LookPath()
	if err != nil {
		return nil, err
	}
	trace, err := tracer.New(s.launch, s.root.Proc, func(t *protocol.Traced) { p.report(protocol.Report{Traced: t}) })
	if err != nil {
		return nil, err
	}
	return trace, trace.Attach(p.PID, program)
}
