package runner

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/staging"
)

// Recover finishes the reviews that were being applied when their process was killed, and calls say with
// the result of each. Every launch does this first. getenv reads the caller's environment.
func Recover(getenv func(string) string, say func(string)) error {
	stateDir, err := statedir.Find(getenv)
	if err == nil {
		staging.Recover(stateDir, say)
	}
	return err
}

// nameForUndo checks a run's id, or chooses one.
func nameForUndo(id, program string) (protocol.UndoName, error) {
	if id == "" {
		var random [8]byte
		_, _ = rand.Read(random[:]) // it never fails
		id = hex.EncodeToString(random[:])
	} else if !undo.ValidID(id) {
		return protocol.UndoName{}, fmt.Errorf("the run's id is %q; use 4 to 64 lower-case hexadecimal digits", id)
	}
	// The arguments may contain secrets, and so may a whole command line that is given as the first.
	if end := strings.IndexAny(program, "= \t\n"); end >= 0 {
		program = program[:end]
	}
	return protocol.UndoName{ID: id, Program: filepath.Base(program)}, nil
}

// describeForUndo returns the header of a run that can be undone, or nil.
func describeForUndo(c *config, plan *resolve.Plan) (*undo.Header, error) {
	name, err := nameForUndo(c.ID, cmp.Or(c.program(), "session"))
	if err != nil || c.policy.Undo == nil || c.DryRun || !plan.HasGuardedWrites() {
		return nil, err
	}
	var guards *undo.Guards
	if len(plan.Guards.Guards) > 0 {
		writable := slices.DeleteFunc(slices.Clone(plan.Guards.Grants), func(g policy.Grant) bool { return g.System || !g.Rights.Has(policy.MayWrite) })
		guards = &undo.Guards{Layout: plan.Layout, Grants: writable, Entries: plan.Guards.Guards}
	}
	return &undo.Header{
		ID: name.ID, Policy: c.policy.Name, Program: name.Program, Workspace: plan.Layout.Workspace, Home: plan.Layout.Home,
		Started: time.Now(), Keep: c.policy.Undo.Keep, Size: c.policy.Undo.Size, Guards: guards, Tenant: c.Tenant,
	}, nil
}
