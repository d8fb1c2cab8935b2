package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/label"
	"github.com/sbxc/sbxc/runner"
)

// Session records a session and its commands. The session is a run of its own, whose id is in every record as "session".
// Its methods accept nil, which keeps no record.
type Session struct {
	// Recording has the events that belong to no command.
	*Recording
	config    Config
	workspace string
}

// Recording is the records of one session, command or file call. Its methods accept nil.
type Recording struct {
	recorder *recorder
	bundle   string
}

// OpenSession writes a session's first record. It has the options keep the log from the sandbox, and send their events to
// it. stop is called if a later record cannot be written.
func (c Config) OpenSession(b *bundle.Bundle, digest string, options *runner.Options, stop context.CancelCauseFunc) (*Session, error) {
	if c.File == os.DevNull {
		return nil, nil //nolint:nilnil // A nil session keeps no record.
	}
	c.Labels, c.Mode, c.Session = c.Labels.withPolicy(b.Manifest.Policy.Labels), SessionMode, options.ID
	r, err := c.open(b.Manifest.Policy.Name, options)
	if err != nil {
		return nil, err
	}
	r.stop = stop
	s := &Session{Recording: &Recording{r, digest}, config: c, workspace: options.Workspace}
	if err := s.begin(c.launch(options)); err != nil {
		r.log.file.Close()
		return nil, err
	}
	options.Deny, options.Notify = append(slices.Clip(options.Deny), r.log.file.Name()), s.Notifier(options.Notify)
	return s, nil
}

func (r *Recording) begin(launch *Launch) error {
	started := r.recorder.record(Started)
	started.Launch, started.Bundle = launch, r.bundle
	return r.recorder.write(started)
}

// Begin writes the first record of a command. The labels add to the session's, and cannot replace one.
func (s *Session) Begin(id string, mode Mode, args []string, labels Labels) (*Recording, error) {
	if err := labels.Check(); err != nil || s == nil {
		return nil, err
	}
	own := s.recorder
	r := &Recording{&recorder{log: own.log, common: own.common, stop: own.stop}, s.bundle}
	r.recorder.common.Run, r.recorder.common.Mode = id, mode
	if len(args) > 0 {
		r.recorder.program = args[0]
	}
	if len(labels) > 0 {
		r.recorder.common.Labels = maps.Clone(labels)
		maps.Copy(r.recorder.common.Labels, own.common.Labels)
	}
	return r, r.begin(s.config.launch(&runner.Options{Workspace: s.workspace, Args: args}))
}

// Check applies the limits of --label to labels that come another way.
func (l Labels) Check() error {
	if len(l) > label.MaxCount {
		return fmt.Errorf("give at most %d labels", label.MaxCount)
	}
	for _, key := range l.keys() {
		if err := label.Check(key, l[key]); err != nil {
			return err
		}
	}
	return nil
}

// Notifier returns a function that records an event, and passes it on to next, which may be nil.
func (r *Recording) Notifier(next func(runner.Event)) func(runner.Event) {
	if r == nil {
		return next
	}
	return func(e runner.Event) {
		if r.recorder.notify(e); next != nil {
			next(e)
		}
	}
}

// Finish writes the last record. If that fails, the session is stopped.
func (r *Recording) Finish(result *runner.Result) error {
	if r == nil {
		return nil
	}
	return r.finish(result.Denials, r.recorder.outcome(result))
}

// Refuse writes the last record of a command that did not start, and returns the reason.
func (r *Recording) Refuse(reason error) error {
	if r == nil {
		return reason
	} else if err := r.finish(nil, r.recorder.refusal(reason)); err != nil {
		return errors.Join(reason, err)
	}
	return reason
}

func (r *Recording) finish(denials []runner.Denial, last Record) error {
	err := r.recorder.finish(r.bundle, denials, last)
	if err != nil {
		r.recorder.stop(err)
	}
	return err
}

// Close writes the session's last record, after those of its commands. result is nil for a session that did not open, for the given reason.
func (s *Session) Close(result *runner.Result, reason error) error {
	if s == nil {
		return reason
	}
	defer s.recorder.log.file.Close()
	if result == nil {
		return s.Refuse(reason)
	}
	return s.Finish(result)
}
