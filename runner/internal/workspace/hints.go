package workspace

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/gitdir"
)

// maxNamed bounds the files that one warning names.
const maxNamed = 3

// MaskWarnings describes the ways in which the content of masked files can still be read, and what was
// hidden that the policy grants.
func MaskWarnings(plan *resolve.Plan, started *protocol.Started) []string {
	warnings := []string{hardLinkWarning(plan, slices.Concat(started.Masked, started.Blank)), trackedWarning(plan, started.Masked)}
	if len(started.Hidden) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s cannot be listed, so denied files in it cannot be found, and all of it is hidden", nameSome(plan, started.Hidden)))
	}
	return slices.DeleteFunc(warnings, func(s string) bool { return s == "" })
}

func nameSome(plan *resolve.Plan, paths []string) string {
	var names []string
	for _, abs := range paths[:min(len(paths), maxNamed)] {
		names = append(names, string(plan.Layout.Abbreviate(abs)))
	}
	if len(paths) > maxNamed {
		names = append(names, "and more")
	}
	return strings.Join(names, ", ")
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
	return fmt.Sprintf("git tracks the denied %s: git cannot read it inside, and its committed contents can still be read from .git", nameSome(plan, tracked))
}

// templateEscaper keeps HCL from reading a part of a string as a template. The runner does not link HCL.
var templateEscaper = strings.NewReplacer("${", "$${", "%{", "%%{")

// TrackedBlankWarning explains why some blank files are denied outright.
func TrackedBlankWarning(plan *resolve.Plan, paths []string) string {
	const maxEntries = 20
	var entries []string
	for _, abs := range paths[:min(len(paths), maxEntries)] {
		entries = append(entries, templateEscaper.Replace(strconv.Quote(string(plan.Layout.Abbreviate(abs)))))
	}
	return fmt.Sprintf("git tracks the blank %s, and would record it as empty, so it cannot be opened, though its committed contents can still be read from .git; if it holds no secret, add except = [%s] to the paths block",
		nameSome(plan, paths), strings.Join(entries, ", "))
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
	// An entry of paths.git names the directory that contains .git, or a bare repository itself.
	root, _, _ := strings.Cut(repo.Common+"/", "/.git/")
	return fmt.Sprintf("the workspace is a git worktree, whose repository is outside it; for git to work, add %q to paths.read; to commit too, add it to paths.write, and %q to paths.git, which keeps its hooks and settings safe",
		plan.Layout.Abbreviate(repo.Common), plan.Layout.Abbreviate(path.Clean(root+"/")))
}
