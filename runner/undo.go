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

// describeForUndo returns the header of a run that can be undone, or nil.
func describeForUndo(c *config, plan *resolve.Plan) (*undo.Header, error) {
	id := c.ID
	if id == "" {
		var random [8]byte
		_, _ = rand.Read(random[:]) // it never fails
		id = hex.EncodeToString(random[:])
	} else if !undo.ValidID(id) {
		return nil, fmt.Errorf("the run's id is %q; use 4 to 64 lower-case hexadecimal digits", id)
	}
	if c.policy.Undo == nil || c.DryRun || !plan.HasGuardedWrites() {
		return nil, nil //nolint:nilnil // most runs cannot be undone
	}
	// The arguments may contain secrets, and so may a whole command line that is given as the first.
	program := cmp.Or(c.program(), "session")
	if end := strings.IndexAny(program, "= \t\n"); end >= 0 {
		program = program[:end]
	}
	var guards *undo.Guards
	if len(plan.Guards.Guards) > 0 {
		writable := slices.DeleteFunc(slices.Clone(plan.Guards.Grants), func(g policy.Grant) bool { return g.System || !g.Rights.Has(policy.MayWrite) })
		guards = &undo.Guards{Layout: plan.Layout, Grants: writable, Entries: plan.Guards.Guards}
	}
	return &undo.Header{
		ID: id, Policy: c.policy.Name, Program: filepath.Base(program), Workspace: plan.Layout.Workspace, Home: plan.Layout.Home,
		Started: time.Now(), Keep: c.policy.Undo.Keep, Size: c.policy.Undo.Size, Guards: guards, Tenant: c.Tenant,
	}, nil
}
