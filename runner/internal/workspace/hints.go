package workspace

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/gitdir"
)

// maxNamed bounds the files that one warning names.
const maxNamed = 3

// MaskWarnings describes the ways in which the content of masked files can still be read.
func MaskWarnings(plan *resolve.Plan, masked []string) []string {
	return slices.DeleteFunc([]string{hardLinkWarning(plan, masked), trackedWarning(plan, masked)}, func(s string) bool { return s == "" })
}

// hardLinkWarning looks for a denied file with hard links, since a rule covers only a name.
func hardLinkWarning(plan *resolve.Plan, masked []string) string {
	for _, secret := range plan.Decider.Policy().Secrets {
		if secret.File != "" {
			masked = append(slices.Clip(masked), plan.Layout.Resolve(secret.File))
		}
	}
	for _, abs := range masked {
		var stat unix.Stat_t
		if unix.Lstat(abs, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink > 1 {
			return fmt.Sprintf("the denied %s has another name, a hard link, which the denial does not cover; look for it with find -samefile", plan.Layout.Abbreviate(abs))
		}
	}
	return ""
}

// trackedWarning looks for denied files that git tracks.
func trackedWarning(plan *resolve.Plan, masked []string) string {
	if len(masked) == 0 {
		return ""
	}
	repo, ok := gitdir.Find(plan.Layout.Workspace)
	if !ok {
		return ""
	}
	tracked := repo.Tracked(masked)
	if len(tracked) == 0 {
		return ""
	}
	var names []string
	for _, abs := range tracked[:min(len(tracked), maxNamed)] {
		names = append(names, string(plan.Layout.Abbreviate(abs)))
	}
	if len(tracked) > maxNamed {
		names = append(names, "and more")
	}
	return fmt.Sprintf("git tracks the denied %s: git cannot read it inside, and its committed contents can still be read from .git", strings.Join(names, ", "))
}

// WorktreeHint returns advice for a workspace that is a git worktree whose repository the
// sandbox cannot read, or else "".
func WorktreeHint(plan *resolve.Plan) string {
	readable := func(abs string) bool {
		return plan.Decider.Decide(policy.Access{Verb: policy.Read, Path: policy.Path(abs)}).ReachesHost()
	}
	if !readable(plan.Layout.Workspace) {
		return ""
	}
	repo, ok := gitdir.Find(plan.Layout.Workspace)
	if !ok || !repo.Linked || repo.Top != plan.Layout.Workspace || readable(repo.Common) {
		return ""
	}
	return fmt.Sprintf("the workspace is a git worktree, whose repository is outside it; for git to work, add %q to paths.read, or to paths.write with its hooks and config in paths.protect",
		plan.Layout.Abbreviate(repo.Common))
}
