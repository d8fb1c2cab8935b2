package gitrules

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// This file has the rules for files that name a path: a .git file, and a remote in the workspace. The path
// must lead to a directory under git's rules, and no link may redirect it later, in this run or another.

// Unsearched reports whether the survey skips a directory, which holds only git's objects.
func Unsearched(abs string) bool {
	return strings.HasSuffix(abs, "/.git/objects") || strings.HasSuffix(abs, "/.git/lfs")
}

// wayThrough returns a file that leads git through a path.
func (c *check) wayThrough(abs string) (protocol.Dependency, bool) {
	for _, d := range slices.Concat(c.surveyedWays[abs], c.ways[abs]) {
		if outermost(c.roots, d.File) == "" || c.before.has(d.File) {
			return d, true
		}
	}
	return protocol.Dependency{}, false
}

// dependencyBeneath returns a file in a directory that the next run's survey has to find.
func (c *check) dependencyBeneath(dir string) (protocol.Dependency, bool) {
	for _, list := range slices.Concat(slices.Collect(maps.Values(c.surveyedWays)), slices.Collect(maps.Values(c.ways)), [][]protocol.Dependency{c.survey.Frozen}) {
		for _, d := range list {
			if policy.Within(d.File, dir) && c.before.has(d.File) {
				return d, true
			}
		}
	}
	for frozen, d := range c.frozen {
		if policy.Within(frozen, dir) {
			return d, true
		}
	}
	return protocol.Dependency{}, false
}

// checkPointer checks a .git file.
func (c *check) checkPointer(p place, line string) error {
	if len(c.after.read(p.path)) > 0 {
		target, ok := strings.CutPrefix(line, "gitdir: ")
		if !ok || target == "" || strings.ContainsFunc(target, func(r rune) bool { return r < ' ' }) {
			return refuse(p.path, "it is not a line of the form gitdir: PATH")
		}
		if _, err := c.checkWay(protocol.Dependency{File: p.path}, path.Dir(p.path), target); err != nil {
			return err
		}
	}
	for _, d := range slices.Concat(c.survey.RelativeURLs, c.urls) {
		dir := path.Dir(p.path)
		if c.Scope(path.Join(dir, d.Path)) != "" && c.before.has(d.File) {
			if err := c.checkRepositoryPath(d, dir, d.Path); err != nil {
				return err
			}
		}
	}
	c.pointers[p.path] = true
	return c.checkWorktree(p.path)
}

// checkWorktree refuses a new .git where the hooks of its worktree could not be guarded.
func (c *check) checkWorktree(dotGit string) error {
	for _, hooks := range c.survey.RelativeHooks {
		if strings.HasPrefix(hooks.Path+"/", "../") && (hooks.Global || !isDir(c.after.mode(dotGit))) {
			return refuse(dotGit, "%s would lead out of the new worktree", c.describe(hooks.Dependency))
		}
	}
	return nil
}

// linkedWorktrees returns the directories, other than roots, that have a .git file.
func (j *Judge) linkedWorktrees(v view) []string {
	dirs := slices.Clone(j.survey.Worktrees)
	for file := range j.pointers {
		dirs = append(dirs, path.Dir(file))
	}
	return slices.DeleteFunc(dirs, func(dir string) bool {
		return j.Scope(dir) == "" || slices.Contains(j.roots, dir) || !isRegular(v.mode(join(dir, ".git")))
	})
}

// checkRepositoryPath checks a local URL, to which git also tries adding .git.
func (c *check) checkRepositoryPath(d protocol.Dependency, start, text string) error {
	target, err := c.checkWay(d, start, text)
	if text = strings.TrimRight(text, "/"); err == nil && !slices.Contains(c.roots, target) && !strings.HasSuffix(text, ".git") {
		_, err = c.checkWay(d, start, text+".git")
	}
	return err
}

// checkWay follows a path that d.File names, fixes each step of it, and returns where it ends.
func (c *check) checkWay(d protocol.Dependency, start, text string) (target string, err error) {
	guarded := slices.Concat(c.roots, c.survey.GitDirs)
	if target = start; path.IsAbs(text) {
		target = "/"
	}
	if rest := strings.TrimLeft(text, "./"); strings.Contains(rest+"/", "/../") {
		return "", refuse(d.File, "the path in %s has .. after another name", c.describe(d))
	}
	var steps []string
	selfContained := true
	for name := range strings.SplitSeq(text, "/") {
		target = path.Join(target, name)
		switch inside := outermost(guarded, target) != ""; {
		case !inside && !slices.ContainsFunc(guarded, func(dir string) bool { return policy.Within(dir, target) }):
			return "", refuse(d.File, "%s leads out of the workspace, to %s", c.describe(d), c.show(target))
		case !inside:
		case isLink(c.after.mode(target)):
			return "", refuse(d.File, "%s leads through the link %s", c.describe(d), c.show(target))
		case !policy.Within(d.File, target):
			// No link can be made in a git directory, and its parent cannot move without the file.
			above, _, inGitDir := strings.Cut(target+"/", "/.git/")
			selfContained = selfContained && inGitDir && policy.Within(d.File, above)
			steps = append(steps, target)
		}
	}
	if outermost(guarded, target) == "" {
		return "", refuse(d.File, "%s leads out of the workspace, to %s", c.describe(d), c.show(target))
	} else if selfContained {
		return target, nil
	} else if hidden := c.hiddenFromSurvey(c.after, d.File); hidden != "" {
		return "", refuse(d.File, "%s names a path, and later runs do not search %s for such files", c.describe(d), c.show(hidden))
	}
	for _, d.Path = range steps {
		c.verdict.AddsWay = c.verdict.AddsWay || !slices.Contains(c.ways[d.Path], d)
		c.ways.add(d)
	}
	return target, nil
}

// hiddenFromSurvey returns a directory around a file that a survey would not search, or "".
func (j *Judge) hiddenFromSurvey(v view, file string) string {
	for dir := path.Dir(file); dir != "/" && outermost(j.roots, dir) != ""; dir = path.Dir(dir) {
		if Unsearched(dir) || j.tree.At(dir).Excepted() || !listable(v.mode(dir)) {
			return dir
		}
	}
	return ""
}
