package gitrules

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitconfig"
)

func unsafeEntries(entries []gitconfig.Entry) []gitconfig.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e gitconfig.Entry) bool { return e.Class() != gitconfig.Unsafe })
}

// destinations returns, for each remote, the settings that say where it leads and what a push overwrites.
func destinations(entries []gitconfig.Entry) map[string][]gitconfig.Entry {
	remotes := map[string][]gitconfig.Entry{}
	for _, e := range entries {
		switch _, name, _ := e.Split(); e.Pattern() {
		case "remote.*.url", "remote.*.pushurl", "remote.*.push", "remote.*.mirror":
			remotes[name] = append(remotes[name], e)
		}
	}
	return remotes
}

// oldConfig returns a file's settings before the change, and notes its remotes if the run has not seen it yet.
func (c *check) oldConfig(abs string) ([]gitconfig.Entry, error) {
	content := c.before.read(abs)
	entries, err := gitconfig.Parse(content)
	if len(content) > MaxFileSize || isLink(c.before.mode(abs)) {
		return nil, refuse(abs, "it is a link, or too large to check")
	} else if err != nil {
		return nil, refuse(abs, "the present file cannot be read: %v", err)
	}
	if c.remotes[abs] == nil {
		c.remotes[abs] = destinations(entries)
	}
	return entries, nil
}

// checkConfigLoss lets a configuration file go only if that changes no command.
func (c *check) checkConfigLoss(p place) error {
	entries, err := c.oldConfig(p.path)
	if unsafe := unsafeEntries(entries); len(unsafe) > 0 {
		return refuseRemoval(p.path, "it sets %q, which the sandbox may not change", unsafe[0].Key)
	}
	return err
}

// checkConfig compares a configuration file with the one that it replaces.
func (c *check) checkConfig(p place) error {
	old, err := c.oldConfig(p.path)
	if err != nil {
		return err
	}
	entries, err := gitconfig.Parse(c.after.read(p.path))
	if err != nil {
		return refuse(p.path, "%v", err)
	}
	// Their order matters too, since the last value wins.
	was, is := unsafeEntries(old), unsafeEntries(entries)
	for i := range max(len(was), len(is)) {
		if i < len(was) && i < len(is) && was[i] == is[i] {
			continue
		}
		changed := is
		if len(is) < len(was) {
			changed = was
		}
		return refuse(p.path, "%q is not among the settings that are known to run no command", changed[i].Key)
	}
	if err := c.checkRemotes(p, destinations(old), destinations(entries)); err != nil {
		return err
	}
	known := map[gitconfig.Entry]bool{}
	for _, e := range old {
		known[e] = true
	}
	remotes := c.remoteNames(p, entries)
	for _, e := range entries {
		// A name stands for a path once its remote is gone.
		if !known[e] || e.Class() == gitconfig.Remote && !remotes[e.Value] && c.remoteNames(p, old)[e.Value] {
			if err := c.checkSetting(p, e, remotes, len(is) > 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// remoteNames returns the remotes that have a URL.
func (j *Judge) remoteNames(p place, entries []gitconfig.Entry) map[string]bool {
	names := map[string]bool{}
	for _, name := range slices.Concat(j.survey.Remotes[""], j.survey.Remotes[p.gitDir]) {
		names[name] = true
	}
	for _, e := range entries {
		if _, name, _ := e.Split(); e.Pattern() == "remote.*.url" {
			names[name] = true
		}
	}
	return names
}

func (c *check) checkRemotes(p place, was, is map[string][]gitconfig.Entry) error {
	included := c.remoteNames(p, nil)
	for _, remotes := range []map[string][]gitconfig.Entry{was, is} {
		for name := range remotes {
			first, existed := c.remotes[p.path][name]
			switch {
			case slices.Equal(was[name], is[name]), existed && slices.Equal(first, is[name]):
			case existed || included[name]:
				return refuse(p.path, "the remote %q was there at launch", name)
			case path.Base(p.path) != "config":
				return refuse(p.path, "a remote may be defined only in config")
			}
		}
	}
	return nil
}

// checkSetting checks a setting that is new in its file, or that has moved with it.
func (c *check) checkSetting(p place, e gitconfig.Entry, remotes map[string]bool, hasUnsafe bool) error {
	d := protocol.Dependency{File: p.path, Key: e.Key}
	switch e.Class() {
	case gitconfig.Remote:
		if e.Value == "." || remotes[e.Value] {
			return nil
		}
		return c.checkURL(p, d, e.Value)
	case gitconfig.URL:
		return c.checkURL(p, d, e.Value)
	case gitconfig.Bare:
		// In a bare repository git runs hooks in whatever directory it was started in.
		if !e.False() && (path.Base(p.gitDir) == ".git" || hasUnsafe || slices.ContainsFunc(c.survey.RelativeHooks, func(h protocol.RelativeHooks) bool { return h.Global })) {
			return refuse(p.path, "core.bare would change the directory in which git runs commands")
		}
	case gitconfig.Worktree:
		scope := c.Scope(p.path)
		if !strings.Contains(p.gitDir[len(scope):], "/modules/") {
			return refuse(p.path, "only a submodule may set core.worktree")
		}
		dir, err := c.checkWay(d, p.gitDir, e.Value)
		if err != nil {
			return err
		}
		// Git checks files out there, and would overwrite whatever they are named like.
		if dir == scope || !policy.Within(dir, scope) || !isRegular(c.after.mode(join(dir, ".git"))) && len(c.survey.RelativeHooks) > 0 ||
			c.locate(c.after, join(dir, "file")).gitDir != "" {
			return refuse(p.path, "core.worktree must name the submodule's own directory")
		}
	case gitconfig.Harmless, gitconfig.Unsafe:
	}
	return nil
}

// checkConfigMove checks the settings whose meaning depends on where their file is.
func (c *check) checkConfigMove(p place) error {
	entries, err := gitconfig.Parse(c.after.read(p.path))
	if err != nil {
		return refuse(p.path, "%v", err)
	}
	remotes, hasUnsafe := c.remoteNames(p, entries), len(unsafeEntries(entries)) > 0
	for _, e := range entries {
		section, _, _ := e.Split()
		if section == "include" || section == "includeif" || e.Key == "core.hookspath" {
			return refuse(p.path, "moving it would change what %q leads to", e.Key)
		}
		// A remote on another host stays what it is.
		if at, _ := gitconfig.Locate(e.Value); at.Path != "" || e.Class() == gitconfig.Bare || e.Class() == gitconfig.Worktree {
			if err := c.checkSetting(p, e, remotes, hasUnsafe); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *check) checkURL(p place, d protocol.Dependency, url string) error {
	at, err := gitconfig.Locate(url)
	switch {
	case err != nil:
		return refuse(p.path, "the value of %q is refused: %v", d.Key, err)
	case at.Host != "":
		if !c.grantsHost(at.Host) {
			return refuse(p.path, "%q names %s, which no egress rule grants", d.Key, at.Host)
		}
		return nil
	case path.IsAbs(at.Path):
		return c.checkRepositoryPath(d, "/", at.Path)
	case slices.Contains(strings.Split(strings.TrimPrefix(at.Path, "../"), "/"), ".."):
		return refuse(p.path, "%q leads to another place from each worktree, so it needs an absolute path", d.Key)
	}
	start := p.gitDir
	if path.Base(start) == ".git" {
		start = path.Dir(start)
	}
	if err := c.checkRepositoryPath(d, start, at.Path); err != nil {
		return err
	}
	for _, dir := range c.linkedWorktrees(c.after) {
		if err := c.checkRepositoryPath(d, dir, at.Path); err != nil {
			return err
		}
	}
	if d.Path = at.Path; !slices.Contains(c.urls, d) {
		c.urls = append(c.urls, d)
	}
	return nil
}

// grantsHost reports whether the policy grants a host on some port.
func (j *Judge) grantsHost(name string) bool {
	host, err := policy.ParseHost(name)
	if err != nil {
		return false
	}
	for _, rule := range j.hosts.Policy().Egress {
		for _, ports := range rule.Ports {
			if j.hosts.Route(host, ports.First).Decision.Effect != policy.Deny {
				return true
			}
		}
	}
	return false
}
