package gitguard

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitrules"
)

const (
	// surveyLifetime is how long a survey is trusted. The host may change git's configuration at any time.
	surveyLifetime = 20 * time.Millisecond
	// patience is how long the broker waits for a survey before it parks the call.
	patience = time.Millisecond
)

// Surveys keeps a guard's survey current.
type Surveys struct {
	judge      *gitrules.Judge
	channel    *protocol.Channel
	twin, lock int

	// underWay is closed when the answer to the last request has arrived, and is nil once that was adopted.
	underWay chan struct{}
	answer   *protocol.Survey
	// parked says that a call waits for the answer.
	parked           bool
	arrived, expires time.Time
	// generation is the content of the lock file at the last search. It changes when any of the user's
	// sandboxes makes git depend on a path.
	generation [8]byte

	// known has the worktrees that the supervisor has found or been told of, and made those of this run.
	known, made map[string]bool
	// checked has the directories that were looked at for a .git since the last survey.
	checked map[string]bool
}

// BeginSurveys asks for the first survey, which searches the roots. lock is that of [broker.Config], and
// socket is the [protocol.SurveySocket].
func BeginSurveys(lock, socket int) *Surveys {
	s := &Surveys{channel: protocol.Open(socket), lock: lock, known: map[string]bool{}, made: map[string]bool{}, checked: map[string]bool{}}
	s.generation = s.readGeneration()
	s.ask(&protocol.SurveyRequest{Walk: true})
	return s
}

func (s *Surveys) ask(request *protocol.SurveyRequest) {
	done := make(chan struct{})
	s.underWay, s.answer, s.parked = done, nil, false
	go func() {
		defer close(done)
		if protocol.Send(s.channel, request) == nil {
			s.answer, _, _ = protocol.Receive[protocol.Survey](s.channel)
		}
		s.arrived = time.Now()
	}()
}

// await adopts the answer to the last request, or returns the error that parks the call.
func (s *Surveys) await() error {
	if s.underWay == nil {
		return nil
	}
	select {
	case <-s.underWay:
	case <-time.After(patience):
		s.parked = true
		return broker.Wait(s.underWay)
	}
	if s.answer == nil {
		// The supervisor is gone, and the run is about to end.
		return unix.EIO
	}
	if !s.answer.Unchanged {
		s.judge.Adopt(s.answer)
		for _, dir := range s.answer.Worktrees {
			s.known[dir] = true
		}
	}
	clear(s.checked)
	s.underWay, s.expires = nil, s.arrived.Add(surveyLifetime)
	// On a busy machine a parked call would otherwise find every answer too old.
	if s.parked && time.Since(s.arrived) < time.Second {
		s.expires = time.Now().Add(surveyLifetime)
	}
	return nil
}

// cover makes sure that the survey is current, and lists the repositories around a change. The search at
// launch misses those in excepted trees, and those that the host has made since.
func (s *Surveys) cover(change *broker.Change) error {
	if err := s.await(); err != nil {
		return err
	} else if time.Now().After(s.expires) {
		s.ask(&protocol.SurveyRequest{})
	}
	if err := s.await(); err != nil {
		return err
	}
	unknown := s.unknownAround(change.Path)
	if change.From != nil {
		unknown = append(unknown, s.unknownAround(change.From.Path)...)
	}
	if len(unknown) > 0 {
		s.ask(&protocol.SurveyRequest{Worktrees: unknown})
	}
	return s.await()
}

func (s *Surveys) unknownAround(dir string) (unknown []string) {
	for {
		if dir = dir[:max(strings.LastIndexByte(dir, '/'), 0)]; dir == "" || s.checked[dir] || s.judge.Scope(dir) == "" {
			return unknown
		}
		s.checked[dir] = true
		var stat unix.Stat_t
		if !s.known[dir] && !s.made[dir] && unix.Fstatat(s.twin, "."+dir+"/.git", &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			s.known[dir], unknown = true, append(unknown, dir)
		}
	}
}

// coverWays has the roots searched again if another sandbox may have added a file that names a path.
func (s *Surveys) coverWays() error {
	if now := s.readGeneration(); now != s.generation {
		s.generation = now
		s.ask(&protocol.SurveyRequest{Walk: true, Made: slices.Collect(maps.Keys(s.made))})
	}
	return s.await()
}

func (s *Surveys) announceWay() {
	var next [8]byte
	_, _ = rand.Read(next[:])
	if s.generation == s.readGeneration() {
		s.generation = next
	}
	// Without the file the launch has warned that sandboxes cannot work together.
	if _, err := unix.Pwrite(s.lock, next[:], 0); err != nil {
		s.generation = s.readGeneration()
	}
}

func (s *Surveys) readGeneration() (generation [8]byte) {
	_, _ = unix.Pread(s.lock, generation[:], 0)
	return generation
}
