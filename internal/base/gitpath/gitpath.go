// Package gitpath says what a path means to git, by its name alone. Paths are relative to a root:
// a directory that paths.git names.
//
// A git directory G is a directory named .git, G/worktrees/N, or G/modules/X. A submodule's name X may
// have several parts, none of them refs or logs, because a branch may be called config or hooks.
package gitpath

import "strings"

// Kind is what git finds at a path.
type Kind uint8

// The kinds. A path can have several readings, since modules/a/config may be the config of submodule a or the
// directory of submodule a/config. It then gets the kind that is listed last.
const (
	Other Kind = iota
	// GitDir is G/worktrees/N or G/modules/X.
	GitDir
	// DotGit is a name .git: a git directory, or a file that points to one.
	DotGit
	// Sample is G/hooks/*.sample, which git never runs.
	Sample
	// Remote is anything beneath G/remotes or G/branches, where git kept remotes before it had a config.
	Remote
	// Config is G/config.
	Config
	// WorktreeConfig is G/config.worktree.
	WorktreeConfig
	// CommonDir is G/commondir, which says where the config and the hooks are.
	CommonDir
	// Hooks is G/hooks.
	Hooks
	// Hook is anything beneath G/hooks that is not a Sample.
	Hook
)

// readings is the set of things that a directory may be.
type readings uint8

const (
	gitDir readings = 1 << iota
	worktreesDir
	// modulesDir is G/modules, or the first parts of a submodule's name.
	modulesDir
	hooksDir
	beneathHooks
	// remotesDir is G/remotes, G/branches, or a directory beneath them.
	remotesDir
)

// Place is the classification of one path. The zero Place is the root. Two equal places classify
// every path beneath them alike.
type Place struct {
	Kind Kind
	// Top marks the root's own .git, and its config, config.worktree, commondir and hooks with all beneath it.
	Top bool

	belowRoot bool
	readings  readings
}

// Classify returns the place of a clean path relative to the root, with or without a leading slash.
func Classify(rel string) Place {
	var p Place
	for name := range strings.SplitSeq(rel, "/") {
		if name != "" && name != "." {
			p = p.Child(name)
		}
	}
	return p
}

// Child returns the place of a name in the directory.
func (p Place) Child(name string) Place {
	c := Place{belowRoot: true}
	if p.readings&worktreesDir != 0 {
		c.add(GitDir, gitDir)
	}
	if p.InModules() && name != "refs" && name != "logs" {
		c.add(GitDir, gitDir|modulesDir)
	}
	if p.readings&remotesDir != 0 {
		c.add(Remote, remotesDir)
	}
	if name == ".git" {
		c.add(DotGit, gitDir)
	}
	if p.readings&gitDir != 0 {
		c.add(inGitDir(name))
	}
	switch {
	case p.readings&beneathHooks != 0, p.readings&hooksDir != 0 && !strings.HasSuffix(name, ".sample"):
		c.add(Hook, beneathHooks)
	case p.readings&hooksDir != 0:
		c.add(Sample, beneathHooks)
	}
	c.Top = !p.belowRoot && c.Kind == DotGit || p.Top && (p.Kind == DotGit && c.Kind >= Config || p.readings&(hooksDir|beneathHooks) != 0)
	return c
}

func (p *Place) add(kind Kind, more readings) {
	p.Kind, p.readings = max(p.Kind, kind), p.readings|more
}

func inGitDir(name string) (Kind, readings) {
	switch name {
	case "config":
		return Config, 0
	case "config.worktree":
		return WorktreeConfig, 0
	case "commondir":
		return CommonDir, 0
	case "hooks":
		return Hooks, hooksDir
	case "remotes", "branches":
		return Other, remotesDir
	case "worktrees":
		return Other, worktreesDir
	case "modules":
		return Other, modulesDir
	}
	return Other, 0
}

// InModules reports whether a name in this directory may be part of a submodule's name.
func (p Place) InModules() bool { return p.readings&modulesDir != 0 }

// DeniesWrite reports whether paths.git forbids modifying the path in place.
func (p Place) DeniesWrite() bool { return p.Kind >= Remote || p.Top && p.Kind == DotGit }

// DeniesDelete reports whether paths.git forbids deleting the path. Other repositories than the root's
// own may be removed.
func (p Place) DeniesDelete() bool { return p.Top && p.Kind != Sample }
