package resolve

import (
	"fmt"
	"os"
	"slices"

	"github.com/sbxc/sbxc/internal/base/statestore"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const stateFix = "set XDG_STATE_HOME to a directory that can be written"

func stateOwner(p *Plan) (statestore.Store, statestore.Owner) {
	r := &p.request
	return statestore.Store(p.host.Resolve(r.StateDir).Path), statestore.NewOwner(r.Manifest.Policy, r.PolicyFile, p.Layout.Workspace, r.Tenant)
}

// fromState sets the directory behind a state path.
func (p *planner) fromState(m *protocol.Mount) {
	store, owner := stateOwner(p.Plan)
	m.Source, p.keepsState = store.Dir(owner, m.Path), true
	p.missing = append(p.missing, missingDir{path: m.Source, mode: privateMode, context: "cannot keep the state of " + m.Path, fix: stateFix})
}

// ClaimState must be called before the plan's directories are created. It warns of state that the run cannot adopt.
// The state cannot be pruned until the file is closed, which is nil if the policy keeps none.
func (p *Plan) ClaimState(warn func(string)) (*os.File, error) {
	if !p.keepsState {
		return nil, nil
	}
	store, owner := stateOwner(p)
	earlier := statestore.Version1ID(p.request.Manifest.Policy, p.Layout.Workspace)
	held, left, err := store.Hold(owner, earlier)
	if err != nil {
		return nil, fmt.Errorf("cannot keep the state of this policy: %w; %s", err, stateFix)
	} else if left {
		warn(fmt.Sprintf("this run starts with empty state, because what an earlier sbxc kept for this policy was shared by all tenants; "+
			"to give that to one of them, run sbxc state assign %s POLICY --tenant NAME in the workspace", earlier))
	}
	if err := checkStateMountPoints(p.Files.Mounts); err != nil {
		held.Close()
		return nil, err
	}
	return held, nil
}

// checkStateMountPoints refuses state in which an earlier run has left something else where a mount belongs.
func checkStateMountPoints(mounts []protocol.Mount) error {
	for i, m := range mounts {
		// Each mount comes after its parent.
		for _, parent := range slices.Backward(mounts[:i]) {
			if !policy.Within(m.Path, parent.Path) {
				continue
			}
			for abs := m.Path; abs != parent.Path && parent.Backing == policy.BackedByState; abs = parentOf(abs) {
				stored := parent.Source + abs[len(parent.Path):]
				if info, err := os.Lstat(stored); err == nil && (info.Mode()&os.ModeSymlink != 0 || info.IsDir() == (m.File && abs == m.Path)) {
					return fmt.Errorf("cannot mount %s, because an earlier run left another kind of file in its state; move %s away", m.Path, stored)
				}
			}
			break
		}
	}
	return nil
}
