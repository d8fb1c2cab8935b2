package gitsurvey

import (
	"cmp"
	"maps"
	"os"
	"os/user"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitconfig"
)

// maxIncludeDepth is git's own limit.
const maxIncludeDepth = 10

// settings are the values, from a configuration file and those that it includes, that name paths.
// The Path of each dependency is the value as it was written.
type settings struct {
	hooks, urls, remoteNames, worktree []protocol.Dependency
	bare                               bool
	remotes, includedRemotes           []string
	// seen has the files that were read, each with the directory that its includes start from.
	seen [][2]string
}

// globalFiles returns the files that git reads for every repository. It includes those that the present
// environment turns off, since the user's next shell may differ.
func globalFiles(home string) []string {
	files := []string{
		"/etc/gitconfig", "/usr/local/etc/gitconfig", path.Join(home, ".gitconfig"), path.Join(home, ".config/git/config"),
		path.Join(os.Getenv("XDG_CONFIG_HOME"), "git/config"), os.Getenv("GIT_CONFIG_SYSTEM"), os.Getenv("GIT_CONFIG_GLOBAL"),
	}
	return slices.DeleteFunc(files, func(file string) bool { return !path.IsAbs(file) })
}

// expand expands the start of a path as git does.
func (p *pass) expand(text string) string {
	first, rest, _ := strings.Cut(text, "/")
	switch name, ok := strings.CutPrefix(first, "~"); {
	case first == "%(prefix)":
		return "/usr/" + rest
	case ok && name == "":
		return p.tree.Layout().Home + "/" + rest
	case ok:
		if account, err := user.Lookup(name); err == nil {
			return account.HomeDir + "/" + rest
		}
	}
	return text
}

// readConfig reads a configuration file. At depth 0 it is a git directory's own. Any other is frozen.
// The condition of an includeIf is taken to hold, since a new branch or remote can make it true.
func (p *pass) readConfig(s *settings, file string, namedBy protocol.Dependency, depth int) {
	var target string
	if depth == 0 {
		target = p.ownFile(file)
	} else {
		target = p.follow(namedBy, "/", file)
		p.freeze(namedBy, target)
	}
	dir := file[:strings.LastIndexByte(file, '/')+1]
	key := [2]string{path.Clean(dir), target}
	if depth > maxIncludeDepth+1 || slices.Contains(s.seen, key) {
		return
	}
	s.seen = append(s.seen, key)
	// Git stops at a malformed line, but the user will mend it.
	entries, _ := gitconfig.Parse(p.read(target))
	for _, e := range entries {
		d := protocol.Dependency{Path: e.Value, File: path.Clean(file), Key: e.Key}
		switch _, name, _ := e.Split(); e.Pattern() {
		case "include.path", "includeif.*.path":
			included := p.expand(e.Value)
			if !path.IsAbs(included) {
				included = dir + included
			}
			p.readConfig(s, included, d, depth+1)
		case "core.hookspath":
			d.Path = cmp.Or(p.expand(e.Value), "/")
			s.hooks = append(s.hooks, d)
		case "init.templatedir":
			if dir := p.expand(e.Value); path.IsAbs(dir) {
				p.freeze(d, p.follow(d, "/", dir))
				p.freezeLinkedHooks(p.follow(d, dir, "hooks"))
			}
		case "remote.*.url", "remote.*.pushurl":
			if s.remotes = append(s.remotes, name); depth > 0 || path.Base(file) != "config" {
				s.includedRemotes = append(s.includedRemotes, name)
			}
		}
		switch e.Class() {
		case gitconfig.URL:
			s.urls = append(s.urls, d)
		case gitconfig.Remote:
			s.remoteNames = append(s.remoteNames, d)
		case gitconfig.Worktree:
			s.worktree = append(s.worktree, d)
		case gitconfig.Bare:
			s.bare = !e.False()
		case gitconfig.Harmless, gitconfig.Unsafe:
		}
	}
}

// followSettings follows the paths that a repository's settings, and the global ones, name.
func (p *pass) followSettings(r *repository) {
	p.survey.Remotes[r.dir] = r.includedRemotes
	if path.Base(r.dir) == ".git" {
		r.worktrees = append(r.worktrees, path.Dir(r.dir))
	}
	for _, d := range r.worktree {
		r.worktrees = append(r.worktrees, p.follow(d, r.dir, d.Path))
	}
	slices.Sort(r.worktrees)
	r.worktrees = slices.Compact(r.worktrees)
	for _, d := range r.remoteNames {
		if d.Path != "." && !slices.Contains(r.remotes, d.Path) && !slices.Contains(p.global.remotes, d.Path) {
			r.urls = append(r.urls, d)
		}
	}
	for _, d := range slices.Concat(r.urls, p.global.urls) {
		at, _ := gitconfig.Locate(p.expand(d.Path))
		if d.Path = strings.TrimRight(at.Path, "/"); d.Path == "" {
			continue
		} else if !path.IsAbs(d.Path) {
			p.survey.RelativeURLs = append(p.survey.RelativeURLs, d)
		}
		starts := r.worktrees
		if path.IsAbs(d.Path) || len(starts) == 0 {
			starts = []string{r.dir}
		}
		for _, start := range starts {
			p.addRemote(p.follow(d, start, d.Path))
			p.addRemote(p.follow(d, start, d.Path+".git"))
		}
	}
	p.addRelative(&r.settings, r)
}

// addRemote adds the repository at a local URL, whose hooks a push runs.
func (p *pass) addRemote(dir string) {
	if p.inRoots(dir) {
		// The search finds it, unless this run has made it.
		return
	}
	p.addOutside(dir)
	if p.addWorktree(dir) == "" && p.stamps.take(path.Join(dir, "objects"), false) != 0 {
		p.addGitDir(dir)
	}
}

// addRelative freezes what core.hooksPath leads to. r is nil for the global settings.
func (p *pass) addRelative(s *settings, r *repository) {
	repositories := []*repository{r}
	if r == nil {
		repositories = slices.Collect(maps.Values(p.repositories))
	}
	for _, d := range s.hooks {
		if path.IsAbs(d.Path) {
			p.freezeHooks(d, "/", d.Path)
			continue
		}
		hooks := protocol.RelativeHooks{Dependency: d, Global: r == nil, Anywhere: r == nil || len(s.worktree) > 0 || s.bare}
		for _, each := range repositories {
			p.freezeHooks(d, each.dir, d.Path)
			for _, dir := range each.worktrees {
				hooks.Originals = append(hooks.Originals, p.freezeHooks(d, dir, d.Path))
			}
		}
		if hooks.Path = path.Clean(d.Path); hooks.Path != "." {
			p.survey.RelativeHooks = append(p.survey.RelativeHooks, hooks)
			continue
		}
		for _, name := range hookNames {
			one := hooks
			one.Path, one.Originals = name, nil
			for _, dir := range hooks.Originals {
				one.Originals = append(one.Originals, path.Join(dir, name))
			}
			p.survey.RelativeHooks = append(p.survey.RelativeHooks, one)
		}
	}
}
