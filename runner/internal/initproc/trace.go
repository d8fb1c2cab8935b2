package initproc

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	ptracer "github.com/sbxc/sbxc/runner/internal/initproc/tracer"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// tracer is nil unless the workload is traced.
type tracer = *ptracer.Tracer

// traceMe adds a script's steps for being traced. They come before the workload is
// confined. It is called on the goroutine that starts the script and later reaps.
func (s *sandbox) traceMe(script *spawn.Script) {
	if s.launch.Trace != nil {
		runtime.LockOSThread()
		script.Call("trace the command, which needs a kernel.yama.ptrace_scope below 3 and no tracer on sbxc itself", unix.SYS_PTRACE, unix.PTRACE_TRACEME)
	}
}

// beginTrace lets a command that waits to be traced run.
func (r *run) beginTrace() {
	if r.launch.Trace == nil {
		return
	}
	program, err := r.lookUp(r.launch.Args[0], r.launch.Env)
	if err == nil {
		r.tracer, err = ptracer.New(r.launch, r.root.Proc, func(t *protocol.Traced) { r.report(protocol.Report{Traced: t}) })
	}
	if err == nil {
		err = r.tracer.Attach(r.command, program)
	}
	if err != nil {
		r.end("", fmt.Sprintf("cannot trace the command: %v", err))
	}
}
