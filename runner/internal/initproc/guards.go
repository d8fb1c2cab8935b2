package initproc

import (
	"slices"

	"github.com/sbxc/sbxc/runner/internal/backend/registry"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/approve"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitguard"
	"github.com/sbxc/sbxc/runner/internal/workspace/masks"
)

// applyGuards masks the denied files, and starts the watcher and the write broker. It must be called
// on the goroutine that starts the command, which inherits the broker's filter from its thread.
func (s *session) applyGuards(channel *protocol.Channel) (err error) {
	if s.launch.Guards == nil {
		return nil
	}
	// The supervisor searches for repositories while init searches for denied files.
	var surveys *gitguard.Surveys
	if s.launch.Guards.Git != nil && s.launch.Guards.Broker {
		surveys = gitguard.BeginSurveys(s.brokerLock, s.gitSurvey)
	}
	if s.guard, err = masks.Apply(s.root, s.launch.Guards); err != nil {
		return err
	}
	observers := s.gateApprovals(channel)
	if blanks := s.guard.Blanks; blanks != nil {
		tracked := func(paths []string) { _ = protocol.Send(channel, &protocol.Report{Tracked: paths}) }
		if err := blanks.Start(s.guard.CatchUp, tracked, func(err error) { s.failed <- err }); err != nil {
			return err
		}
		observers = append(observers, blanks)
	}
	go func() {
		err := s.guard.Watch()
		if s.watched <- err; err != nil {
			s.failed <- err
		}
	}()
	if len(s.guard.Brokered) == 0 && !s.launch.Guards.Setgid {
		return nil
	}
	if surveys != nil {
		observers = append(observers, gitguard.New(s.launch.Guards.Git, s.guard.Rules.Tree, s.root.Twin, surveys))
	}
	traits := registry.Named(s.launch.Backend.Name).Traits()
	s.broker, err = broker.Start(broker.Config{
		Rules: s.guard.Rules, Brokered: s.guard.Brokered, Twin: s.root.Twin, Proc: s.root.Proc, Lock: s.brokerLock,
		FileSize: s.launch.FileSize, ServerRoot: traits.FileServerRoot, ServesInodes: traits.ServesInodes, CatchUp: s.guard.CatchUp,
		Staged: slices.ContainsFunc(s.launch.Files.Mounts, func(m protocol.Mount) bool { return m.Stage != nil }),
		// If the supervisor is gone, the reader of orders notices.
		Refused: func(tid int, r *protocol.Refused) {
			_ = protocol.Send(channel, &protocol.Report{Process: s.ownerOf(tid), Refused: r})
		},
		Observers: s.meterDisk(channel, s.recordUndo(channel, observers)),
	}, func(err error) { s.failed <- err })
	return err
}

// gateApprovals returns the observer that enforces paths.approve, if there is such an entry. It must be
// the first, so that no other prepares for a change that is then parked or declined.
func (s *session) gateApprovals(channel *protocol.Channel) []broker.Observer {
	if !s.guard.Rules.AsksForApproval() {
		return nil
	}
	var ask func(*protocol.Question)
	if s.launch.Approver {
		ask = func(q *protocol.Question) { _ = protocol.Send(channel, &protocol.Report{Question: q}) }
	}
	s.approvals = approve.New(ask)
	return []broker.Observer{s.approvals}
}

// describeGuards returns what the supervisor may want to warn of.
func (s *session) describeGuards() *protocol.Started {
	if s.guard == nil {
		return &protocol.Started{}
	}
	return &s.guard.AtLaunch
}

// finishGuards waits for the last change, and says whether denied files were masked throughout.
func (s *session) finishGuards() error {
	if s.broker != nil {
		s.broker.Finish()
		s.undo.finish()
	}
	if s.guard == nil {
		return nil
	}
	s.guard.Finish()
	return <-s.watched
}

func (s *session) adaptFilter(filter []byte) []byte {
	if guards := s.launch.Guards; guards != nil && guards.Setgid {
		return broker.AdmitSetgid(filter)
	}
	return filter
}
