// Package gitrules decides whether a change could add to or alter the commands that the host's git runs.
// docs/git.md lists the rules. The package only reads files, so it serves the write broker and staged
// writes alike.
package gitrules

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitconfig"
)

// Judge applies git's rules for one run. It is not safe for concurrent use.
type Judge struct {
	tree  *policy.Tree
	roots []string
	hosts *policy.Decider

	survey *protocol.Survey
	// These index the survey.
	gitDirs, top map[string]bool
	frozen       map[string]protocol.Dependency
	surveyedWays ways

	// These hold what the run itself has made git depend on.
	ways     ways
	urls     []protocol.Dependency
	pointers map[string]bool
	// remotes has the settings that say where each configuration file's remotes lead, as the run first found them.
	remotes map[string]map[string][]gitconfig.Entry
}

// ways maps a path to the files that lead git through it.
type ways map[string][]protocol.Dependency

func (w ways) add(d protocol.Dependency) {
	if !slices.Contains(w[d.Path], d) {
		w[d.Path] = append(w[d.Path], d)
	}
}

// New returns a judge, which needs a survey before it can decide.
func New(git *protocol.Git, tree *policy.Tree) *Judge {
	hosts := &policy.Policy{Capabilities: git.Capabilities, Egress: git.Egress, Network: policy.Network{Deny: git.Blocked}}
	return &Judge{
		tree: tree, roots: git.Roots, hosts: hosts.DeciderOn(tree),
		ways: ways{}, pointers: map[string]bool{}, remotes: map[string]map[string][]gitconfig.Entry{},
	}
}

// Adopt replaces the judge's survey.
func (j *Judge) Adopt(survey *protocol.Survey) {
	j.survey, j.gitDirs, j.top = survey, map[string]bool{}, map[string]bool{}
	j.frozen, j.surveyedWays = map[string]protocol.Dependency{}, ways{}
	for _, dir := range survey.GitDirs {
		j.gitDirs[dir] = true
	}
	for _, dir := range survey.Top {
		j.top[dir] = true
	}
	for _, root := range j.roots {
		j.top[path.Join(root, ".git")] = true
	}
	for _, d := range survey.Frozen {
		j.frozen[d.Path] = d
	}
	for _, d := range survey.Ways {
		j.surveyedWays.add(d)
	}
}

// Scope returns the outermost directory around a path in which repositories are guarded, or "".
func (j *Judge) Scope(abs string) string {
	return cmp.Or(outermost(j.roots, abs), outermost(j.survey.Outside, abs))
}

func outermost(dirs []string, abs string) (found string) {
	for _, dir := range dirs {
		if policy.Within(abs, dir) && (found == "" || len(dir) < len(found)) {
			found = dir
		}
	}
	return found
}

// frozenBy returns the reason why a path may not change.
func (j *Judge) frozenBy(abs string) (protocol.Dependency, bool) {
	for ; len(j.frozen) > 0 && abs != ""; abs = abs[:strings.LastIndexByte(abs, '/')] {
		if d, ok := j.frozen[abs]; ok {
			return d, true
		}
	}
	return protocol.Dependency{}, false
}

// Concerns reports whether a change needs [Judge.Check]. It reads no file, and is false for most changes.
func (j *Judge) Concerns(c *Change) bool {
	return c.Kind == Exchange || c.Kind == SetMode && isDir(c.Mode) && !listable(c.Mode) || c.Kind == Move && isDir(c.Mode) ||
		j.concernsPath(c.Path, c.Mode) || c.From != "" && j.concernsPath(c.From, c.Mode) || c.Kind == Move && len(j.surveyedWays[c.Path]) > 0
}

func (j *Judge) concernsPath(abs string, mode uint32) bool {
	if _, frozen := j.frozenBy(abs); frozen || isLink(mode) {
		return true
	}
	scope := j.Scope(abs)
	if scope == "" {
		return false
	}
	rel := abs[len(strings.TrimSuffix(scope, "/")):]
	switch strings.TrimSuffix(path.Base(rel), ".lock") {
	case ".git", "HEAD", "objects", "refs", "worktrees", "config", "config.worktree", "commondir", "hooks", "git-rebase-todo", "strategy", "opts":
		return true
	}
	return strings.Contains(rel, "/hooks/") || strings.Contains(rel, "/remotes/") || strings.Contains(rel, "/branches/") ||
		slices.ContainsFunc(j.survey.RelativeHooks, func(h protocol.RelativeHooks) bool { return strings.Contains(rel+"/", "/"+h.Path+"/") })
}

// Done tells the judge of a change that was made.
func (j *Judge) Done(c *Change) {
	if !isDir(c.Mode) || len(j.remotes) == 0 || c.Kind != Move && c.Kind != Remove {
		return
	}
	gone := cmp.Or(c.From, c.Path)
	for _, file := range slices.Collect(maps.Keys(j.remotes)) {
		if remotes := j.remotes[file]; policy.Within(file, gone) {
			if delete(j.remotes, file); c.Kind == Move {
				j.remotes[c.Path+file[len(gone):]] = remotes
			}
		}
	}
}
