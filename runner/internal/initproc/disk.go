package initproc

import (
	"errors"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/diskquota"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
)

// meterDisk adds the meter to the broker's observers, if quota.disk or undo needs it. It must be
// the last, since it counts on no other observer failing or delaying a change that it has prepared for.
func (s *session) meterDisk(channel *protocol.Channel, observers []broker.Observer) []broker.Observer {
	var writers diskquota.Listener
	if s.undo != nil {
		writers = s.undo
	} else if s.launch.Disk == 0 {
		return observers
	}
	s.disk = diskquota.New(s.launch.Disk, watchdog.Proc(s.root.Proc), writers, func(message string) {
		_ = protocol.Send(channel, &protocol.Report{Warning: message})
	})
	return append(observers, s.disk)
}

// watchDisk has the command killed when it exceeds quota.disk. The function that it returns takes a
// last sample, because a command can exceed the quota and exit between two samples.
func watchDisk(meter *diskquota.Meter, kill func(endCause)) (finish func()) {
	if meter == nil {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := meter.Watch(); errors.Is(err, diskquota.ErrExceeded) {
			kill(endCause{quota: policy.QuotaDisk})
		} else if err != nil {
			kill(endCause{fault: err.Error()})
		}
	}()
	return func() { meter.Finish(); <-done }
}
