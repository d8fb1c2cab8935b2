package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/refusal"
	"github.com/sbxc/sbxc/runner/internal/workspace/staging"
)

// ChangeKind says what happened to a path.
type ChangeKind string

// The kinds of change. A file that a directory takes the place of, or the reverse, is
// deleted and then created.
const (
	Created  ChangeKind = "created"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// Change is a write that was staged.
type Change struct {
	// Path ends in a slash for a directory.
	Path policy.Path `json:"path"`
	Kind ChangeKind  `json:"kind"`
	// Before is the host's file, and After the workload's. Either may be nil.
	Before, After *FileVersion `json:"-"`
	// Applied says that the change was approved, and made on the host.
	Applied bool `json:"applied"`
	// Skipped says why the change cannot be applied, even if it is approved.
	Skipped string `json:"skipped,omitempty"`
	// Kept is where an approved file lies that could not be applied.
	Kept string `json:"kept,omitempty"`
}

// FileVersion is one side of a [Change].
type FileVersion struct {
	Mode fs.FileMode
	Size int64
	// File can be read until [Options.Review] returns. It may be a link that the
	// workload made, which must not be followed.
	File string
}

// stagingArea is where a dry run or a review keeps the workload's writes.
type stagingArea struct {
	// area is nil in any other run.
	area *staging.Area
}

// prepareStage runs once the files are planned, and may change the plan's mounts.
func (s *Sandbox) prepareStage() (err error) {
	dry, reviewed := s.options.DryRun, s.options.Review != nil
	switch {
	case !dry && !reviewed:
		return nil
	case dry && reviewed:
		return errors.New("a dry run throws writes away, and a review applies them; choose one")
	}
	for _, m := range s.plan.Files.Mounts {
		region := s.plan.Tree.At(m.Path).Region()
		granted := slices.IndexFunc(region.Grants, func(g *policy.Grant) bool { return !g.System && g.Rights&(policy.MayWrite|policy.MayConnect) != 0 })
		switch {
		case granted < 0 || !m.Special && !m.Devices || s.policy.NoSystem && m.Path == "/dev/null":
		case dry:
			return fmt.Errorf("a dry run cannot hold back what is sent to %s; remove %s to run it dry", m.Path, region.Grants[granted].Rule())
		default:
			s.events.warn("what is sent to %s takes effect at once, and is not reviewed", m.Path)
		}
	}
	if s.staging.area, err = staging.Open(caller(s.options.Env).dataDir(), s.plan.Decider, reviewed); err != nil {
		return fmt.Errorf("cannot stage writes: %w; set XDG_STATE_HOME to a directory on a local disk that can be written", err)
	}
	if err := s.staging.area.Divert(s.plan.Files.Mounts); err != nil {
		return fmt.Errorf("cannot stage writes: %w", err)
	}
	// Nothing reaches the host before it is checked, so a crash leaves nothing to quarantine.
	if s.journal != nil {
		s.closeJournal()
		s.journal = nil
	}
	s.staging.area.Watch(s.exposed)
	return nil
}

// exposed ends a run in which a denial no longer holds. Init may not have its launch
// yet, so it is killed and not ordered to end.
func (s *Sandbox) exposed(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil {
		s.stopped, s.backstop = &stop{cause: Fault, message: err.Error()}, time.AfterFunc(0, s.init.kill)
	}
}

// settleStage runs once a sandbox that started is gone, and its result is known.
func (s *Sandbox) settleStage(ctx context.Context) {
	s.concludeTrace()
	area := s.staging.area
	if area == nil {
		return
	}
	changes := area.Changes()
	if len(changes) > 0 && s.options.Review != nil && ctx.Err() == nil && s.options.Review(ctx, s.describe(changes)) {
		area.Apply(changes)
	}
	s.result.Changes = s.describe(changes)
}

func (s *Sandbox) describe(changes []staging.Change) []Change {
	described := make([]Change, len(changes))
	for i, c := range changes {
		d := Change{Kind: Modified, Applied: c.Applied, Skipped: c.Skipped, Kept: c.Kept}
		directory := false
		if v := c.Before; v == nil {
			d.Kind = Created
		} else {
			d.Before, directory = &FileVersion{v.Mode, v.Size, v.File}, v.Mode.IsDir()
		}
		if v := c.After; v == nil {
			d.Kind = Deleted
		} else {
			d.After, directory = &FileVersion{v.Mode, v.Size, v.File}, v.Mode.IsDir()
		}
		d.Path = refusal.FileAccess(s.plan.Layout, policy.Write, c.Path, directory).Path
		described[i] = d
	}
	return described
}

// closeStage runs last, whether or not the sandbox started.
func (s *Sandbox) closeStage() {
	if area := s.staging.area; area != nil {
		if err := area.Close(); err != nil {
			s.events.warn("cannot remove the staged writes: %v", err)
		}
	}
}
