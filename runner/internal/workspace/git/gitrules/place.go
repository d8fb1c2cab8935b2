package gitrules

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/gitpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// role is what a path is to git.
type role uint8

const (
	ordinary role = iota
	dotGit
	config
	commonDir
	hooksDir
	hook
	// hookCopy is at or beneath a relative core.hooksPath, in a worktree that the survey does not list.
	hookCopy
	// todo is a rebase's list of steps. strategy and options name the program that merges.
	todo
	strategy
	options
	// oldRemote is a file in remotes or branches, where git kept remotes before it had a config.
	oldRemote
	// lock becomes a config, a todo or options when git renames it.
	lock
)

// place is a path and its role.
type place struct {
	path string
	role role
	// gitDir is the innermost git directory around the path, or "".
	gitDir string
	// top marks the parts of a root's own repository, which may not be removed.
	top bool
	// hooks and beneath say what a hookCopy is a copy of.
	hooks   *protocol.RelativeHooks
	beneath string
}

// nestedGitDir stands for a git directory that has some other name.
var nestedGitDir = gitpath.Classify("nested/.git")

// gitsOwnDirs are the directories in a git directory whose files git writes or runs.
var gitsOwnDirs = []string{"hooks", "worktrees", "modules", "remotes", "branches", "rebase-merge", "rebase-apply", "sequencer", "refs", "logs", "info", "objects"}

func hasGitShape(v view, dir string) bool {
	return HasGitShape(func(name string) bool { return v.has(join(dir, name)) })
}

// HasGitShape reports whether git could take a directory for a git directory, or for the common part of one.
func HasGitShape(has func(name string) bool) bool {
	return has("refs") && has("objects") && (has("HEAD") || has("worktrees")) || has("commondir") && has("HEAD")
}

// completesGitDir reports whether an entry of this name can give its directory the shape of a git directory.
func completesGitDir(name string) bool {
	return name == "HEAD" || name == "objects" || name == "refs" || name == "worktrees" || name == "commondir"
}

func (j *Judge) locate(v view, abs string) place {
	p, dir := place{path: abs}, j.Scope(abs)
	if dir == "" || dir == abs {
		return p
	}
	// A directory is a git directory by its name, by its shape, or because the survey says so.
	readings := []gitpath.Place{{}}
	names := strings.Split(strings.TrimPrefix(abs[len(dir):], "/"), "/")
	for i, name := range names {
		isGitDir := slices.ContainsFunc(readings, func(r gitpath.Place) bool { return r.Child("commondir").Kind == gitpath.CommonDir })
		if !isGitDir && (j.gitDirs[dir] || (i == len(names)-1 || slices.Contains(gitsOwnDirs, name)) && hasGitShape(v, dir)) {
			readings, isGitDir = append(readings, nestedGitDir), true
		}
		if isGitDir {
			p.gitDir, p.role = dir, max(p.role, roleInGitDir(names[i:]))
		}
		for k := range readings {
			readings[k] = readings[k].Child(name)
		}
		dir = join(dir, name)
	}
	switch slices.MaxFunc(readings, func(a, b gitpath.Place) int { return int(a.Kind) - int(b.Kind) }).Kind {
	case gitpath.DotGit:
		p.role, p.top = dotGit, j.top[abs]
	case gitpath.Config, gitpath.WorktreeConfig:
		p.role, p.top = config, j.top[p.gitDir]
	case gitpath.CommonDir:
		p.role, p.top = commonDir, j.top[p.gitDir]
	case gitpath.Hooks:
		p.role, p.top = hooksDir, j.top[p.gitDir]
	case gitpath.Hook:
		p.role = hook
	case gitpath.Remote:
		p.role = oldRemote
	case gitpath.Sample:
	case gitpath.Other, gitpath.GitDir:
		j.locateHookCopy(v, &p)
	}
	return p
}

// roleInGitDir returns the roles that package gitpath does not know. names lead on from a git directory.
func roleInGitDir(names []string) role {
	switch strings.Join(names, "/") {
	case "rebase-merge/git-rebase-todo":
		return todo
	case "rebase-merge/strategy", "rebase-apply/strategy":
		return strategy
	case "sequencer/opts":
		return options
	case "config.lock", "config.worktree.lock", "rebase-merge/git-rebase-todo.lock", "sequencer/opts.lock":
		return lock
	}
	return ordinary
}

// locateHookCopy looks for a worktree from which a relative core.hooksPath leads to the path.
func (j *Judge) locateHookCopy(v view, p *place) {
	for i := range j.survey.RelativeHooks {
		hooks := &j.survey.RelativeHooks[i]
		for dir := path.Dir(p.path); j.Scope(dir) != "" && dir != "/"; dir = path.Dir(dir) {
			rest, ok := strings.CutPrefix(p.path+"/", join(dir, hooks.Path)+"/")
			if ok && j.runsHooksIn(v, dir, hooks, p.gitDir) {
				p.role, p.hooks, p.beneath = hookCopy, hooks, strings.TrimSuffix(rest, "/")
				return
			}
		}
	}
}

// runsHooksIn reports whether git may resolve a relative core.hooksPath from a directory.
func (j *Judge) runsHooksIn(v view, dir string, hooks *protocol.RelativeHooks, gitDir string) bool {
	// A push runs hooks in the git directory.
	if dir == gitDir && (hooks.Global || path.Dir(hooks.File) == dir) || hooks.Global && hasGitShape(v, dir) {
		return true
	}
	for at := dir; at != "/" && j.Scope(at) != ""; at = path.Dir(at) {
		if mode := v.mode(join(at, ".git")); mode != 0 {
			return !isDir(mode) && (at == dir || hooks.Anywhere) || at == dir && hooks.Global
		} else if !hooks.Anywhere {
			break
		}
	}
	return false
}
