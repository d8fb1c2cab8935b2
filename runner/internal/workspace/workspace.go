// Package workspace is the supervisor's side of protecting the user's files during a session:
// the crash journal, and the staged writes of a dry run or a review.
package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/masks"
	"github.com/sbxc/sbxc/runner/internal/workspace/staging"
)

// Mode says what happens to a workload's writes.
type Mode int

// The modes.
const (
	// Direct writes reach the host at once.
	Direct Mode = iota
	// DryRun stages writes and discards them.
	DryRun
	// Review stages writes, so that they can be applied afterwards.
	Review
)

// Workspace holds what one session needs. Its methods that clean up accept nil.
type Workspace struct {
	// Staged is nil in Direct mode.
	Staged *staging.Area
	// journal is nil when nothing can be quarantined.
	journal *os.File
	warn    func(string)
}

func journalDir(stateDir string) string { return filepath.Join(stateDir, "runs") }

// Recover quarantines the protected files that crashed runs left. It must be called before a
// policy is resolved for a launch, which would take them for the user's own.
func Recover(stateDir string, quarantined func(protocol.Quarantine)) error {
	if err := masks.Recover(journalDir(stateDir), quarantined); err != nil {
		return fmt.Errorf("cannot finish the work of a run that crashed: %w; check its workspace for new protected files, then remove that journal", err)
	}
	return nil
}

// New opens the journal or the staging area. For the latter it changes the plan's mounts.
func New(plan *resolve.Plan, stateDir string, mode Mode, warn func(string)) (_ *Workspace, err error) {
	w := &Workspace{warn: warn}
	// A staged write reaches the host only after it is checked, so it needs no journal.
	if mode == Direct {
		if plan.CanQuarantine() {
			if w.journal, err = masks.NewJournal(journalDir(stateDir)); err != nil {
				warn(fmt.Sprintf("if this run crashes, no later one can quarantine what it left (%v); set XDG_STATE_HOME to a directory that can be written", err))
			}
		}
		return w, nil
	}
	if err := checkUnstageable(plan, mode, warn); err != nil {
		return nil, err
	}
	if w.Staged, err = staging.Open(stateDir, plan.Decider, mode == Review); err != nil {
		return nil, fmt.Errorf("cannot stage writes: %w; set XDG_STATE_HOME to a directory on a local disk that can be written", err)
	}
	if err := w.Staged.RedirectWrites(plan.Files.Mounts); err != nil {
		w.Close()
		return nil, fmt.Errorf("cannot stage writes: %w", err)
	}
	return w, nil
}

// checkUnstageable looks for granted devices, sockets and FIFOs, whose writes cannot be staged.
func checkUnstageable(plan *resolve.Plan, mode Mode, warn func(string)) error {
	for _, m := range plan.Files.Mounts {
		region := plan.Tree.At(m.Path).Region()
		granted := slices.IndexFunc(region.Grants, func(g *policy.Grant) bool { return !g.System && g.Rights&(policy.MayWrite|policy.MayConnect) != 0 })
		switch {
		case granted < 0 || !m.Special && !m.Devices || plan.Decider.Policy().NoSystem && m.Path == "/dev/null":
		case mode == DryRun:
			return fmt.Errorf("a dry run cannot stage what is sent to %s; remove %s for a dry run", m.Path, region.Grants[granted].Rule())
		default:
			warn(fmt.Sprintf("what is sent to %s takes effect at once, and is not reviewed", m.Path))
		}
	}
	return nil
}

// Descriptors returns the journal, for init to fill.
func (w *Workspace) Descriptors() protocol.Descriptors {
	if w.journal == nil {
		return nil
	}
	return protocol.Descriptors{{Name: protocol.Journal, FD: int(w.journal.Fd())}}
}

// CloseJournal does the work that init left undone if it was killed, and removes the journal.
// The workload must be gone.
func (w *Workspace) CloseJournal(quarantined func(protocol.Quarantine)) {
	if w == nil || w.journal == nil {
		return
	}
	if err := masks.RecoverJournal(w.journal, quarantined); err != nil {
		w.warn(fmt.Sprintf("cannot look for new protected files (%v); the next run tries again", err))
	}
	w.journal.Close()
	w.journal = nil
}

// Close discards the staged writes that were not applied.
func (w *Workspace) Close() {
	if w == nil || w.Staged == nil {
		return
	}
	if err := w.Staged.Close(); err != nil {
		w.warn(fmt.Sprintf("cannot remove the staged writes: %v", err))
	}
}
