package commands

import (
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// OnThisThread confines the calling thread, and returns a table whose [Table.Serve] forks each command from it.
// The workload and the handles have what all commands share.
func OnThisThread(shared *confine.Workload, handles confine.Handles, proc watchdog.Proc, report func(*protocol.Report, ...protocol.Descriptor)) (*Table, error) {
	if err := confine.RestrictThread(handles.Landlock); err != nil {
		return nil, err
	}
	return OnConfinedThread(shared, handles, proc, report)
}

// OnConfinedThread is [OnThisThread] for a caller that has confined the thread itself, and has called [confine.PinTag].
func OnConfinedThread(shared *confine.Workload, handles confine.Handles, proc watchdog.Proc, report func(*protocol.Report, ...protocol.Descriptor)) (*Table, error) {
	tags, err := NewTags(proc)
	if err != nil {
		return nil, err
	}
	start := func(p *protocol.Process, stdio [3]int) (int, error) {
		workload, own := *shared, handles
		workload.Process, own.Stdio = *p, stdio
		return workload.StartInSession(own)
	}
	return New(Config{Tags: tags, Start: start, Report: report, FileSize: shared.FileSize > 0}), nil
}
