// Package workspace is the supervisor's side of protecting the user's files during a session:
// the staged writes of a dry run or a review, and warnings about what a guard does not cover.
package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/resolve"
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
	// Unbrokered stages writes because no write broker can run, and applies the allowed ones afterwards.
	Unbrokered
)

// Workspace holds what one session needs. Its methods that clean up accept nil.
type Workspace struct {
	// Staged is nil in Direct mode.
	Staged *staging.Area
	// mountPoints are the directories that a staged run had to create on the host.
	mountPoints []string
	// state is the lock that keeps paths.state from being pruned. It is nil if the policy has none.
	state *os.File
	warn  func(string)
}

// New creates the directories that the plan counts on. If the mode has a staging area, it opens that
// and changes the plan's mounts.
func New(plan *resolve.Plan, stateDir string, mode Mode, warn func(string)) (_ *Workspace, err error) {
	w := &Workspace{warn: warn}
	if w.state, err = plan.ClaimState(warn); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			w.state.Close()
		}
	}()
	if mode == Direct {
		return w, plan.CreateDirs()
	}
	if err := checkUnstageable(plan, mode, warn); err != nil {
		return nil, err
	}
	if err := plan.CreateDataDirs(); err != nil {
		return nil, err
	}
	if w.Staged, err = staging.Open(stateDir, plan.Layout.Workspace, plan.Decider, mode != DryRun); err != nil {
		return nil, fmt.Errorf("cannot stage writes: %w; set XDG_STATE_HOME to a directory on a local disk that can be written", err)
	}
	if err = w.Staged.RedirectWrites(plan.Files.Mounts); err == nil {
		w.mountPoints, err = plan.StageDirs(w.Staged.StageDir)
	}
	if err == nil {
		err = w.Staged.Snapshot(warn)
	}
	if err != nil {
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
		case mode == Review:
			warn(fmt.Sprintf("what is sent to %s takes effect at once, and is not reviewed", m.Path))
		}
	}
	return nil
}

// Close discards the staged writes that were not applied.
func (w *Workspace) Close() {
	if w == nil {
		return
	}
	defer w.state.Close()
	if w.Staged == nil {
		return
	}
	for _, dir := range slices.Backward(w.mountPoints) {
		if parent, err := hostpath.Open(unix.AT_FDCWD, filepath.Dir(dir), unix.O_PATH|unix.O_DIRECTORY); err == nil {
			_ = unix.Unlinkat(parent, filepath.Base(dir), unix.AT_REMOVEDIR) // it stays if it is no longer empty
			unix.Close(parent)
		}
	}
	if err := w.Staged.Close(); err != nil {
		w.warn(fmt.Sprintf("cannot remove the staged writes: %v", err))
	}
}
