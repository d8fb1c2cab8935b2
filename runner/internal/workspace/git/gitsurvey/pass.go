package gitsurvey

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitrules"
)

// hookNames are the hooks of githooks(5).
var hookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
	commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
	reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman p4-changelist
	p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change`)

// pass makes one survey.
type pass struct {
	*Surveyor
	survey protocol.Survey
	stamps stamps
	// repositories has each git directory that was found. A linked worktree's shares the entry of its common directory.
	repositories map[string]*repository
	// pending are the repositories whose settings have not been followed yet.
	pending []*repository
	global  settings
}

type repository struct {
	dir string
	settings
	// worktrees are the directories in which git runs its hooks.
	worktrees []string
}

func newPass(s *Surveyor) *pass {
	return &pass{Surveyor: s, stamps: stamps{}, repositories: map[string]*repository{}, survey: protocol.Survey{Remotes: map[string][]string{}}}
}

func (p *pass) run(worktrees, gitDirs []string) {
	for _, file := range globalFiles(p.tree.Layout().Home) {
		p.readConfig(&p.global, file, protocol.Dependency{File: file}, 1)
	}
	p.survey.Remotes[""] = p.global.includedRemotes
	for _, root := range p.roots {
		// Git looks in the directories above too. The first that it finds is the root's own repository.
		for dir, top := root, true; ; dir = path.Dir(dir) {
			if gitDir := p.addWorktree(dir); gitDir != "" && top {
				p.survey.Top, top = append(p.survey.Top, gitDir, p.repositories[gitDir].dir), false
			}
			if dir == "/" {
				break
			}
		}
	}
	for _, dir := range worktrees {
		p.addWorktree(dir)
	}
	for _, dir := range gitDirs {
		p.addGitDir(dir)
	}
	for ; len(p.pending) > 0; p.pending = p.pending[1:] {
		p.followSettings(p.pending[0])
	}
	p.addRelative(&p.global, nil)
}

// addWorktree follows a directory's .git, and returns the git directory or "".
func (p *pass) addWorktree(dir string) string {
	dotGit := path.Join(dir, ".git")
	kind := p.stamps.take(dotGit, false)
	if kind == 0 {
		return ""
	}
	if !slices.Contains(p.survey.Worktrees, dir) {
		p.survey.Worktrees = append(p.survey.Worktrees, dir)
	}
	d, target := protocol.Dependency{File: dotGit}, dotGit
	if kind != unix.S_IFDIR {
		target = p.follow(d, dir, ".git")
		if named, ok := strings.CutPrefix(p.readLine(target), "gitdir: "); ok {
			if target != dotGit || !p.inRoots(dir) {
				p.freeze(d, target)
			}
			target = p.follow(d, dir, named)
		}
	}
	p.addOutside(target)
	r := p.addGitDir(target)
	if r == nil {
		return ""
	} else if !slices.Contains(r.worktrees, dir) {
		r.worktrees = append(r.worktrees, dir)
	}
	return target
}

// addGitDir reads a git directory's settings and hooks. It returns nil if there is no such directory.
func (p *pass) addGitDir(dir string) *repository {
	if r := p.repositories[dir]; r != nil || p.stamps.take(dir, false) != unix.S_IFDIR {
		return r
	}
	r := &repository{dir: dir}
	p.repositories[dir], p.survey.GitDirs = r, append(p.survey.GitDirs, dir)
	p.addOutside(dir)
	var common *repository
	if file := path.Join(dir, "commondir"); p.stamps.take(file, false) != 0 {
		if named := p.readLine(p.ownFile(file)); named != "" {
			common = p.addGitDir(p.follow(protocol.Dependency{File: file}, dir, named))
		}
	}
	if common != nil && common != r {
		r, p.repositories[dir] = common, common
	} else {
		p.pending = append(p.pending, r)
		p.readConfig(&r.settings, path.Join(dir, "config"), protocol.Dependency{}, 0)
		hooks := path.Join(dir, "hooks")
		if target := p.ownFile(hooks); p.holdsRoot(target) {
			p.freezeHooks(protocol.Dependency{File: hooks}, dir, target)
		} else {
			p.freezeLinkedHooks(target)
		}
	}
	p.readConfig(&r.settings, path.Join(dir, "config.worktree"), protocol.Dependency{}, 0)
	return r
}

// ownFile returns where a file of a git directory really is. Git's rules know it by its name unless it is a link.
func (p *pass) ownFile(abs string) string {
	if p.stamps.take(abs, false) != unix.S_IFLNK {
		return abs
	}
	d := protocol.Dependency{File: abs}
	target := p.follow(d, "/", abs)
	p.freeze(d, target)
	return target
}

func (p *pass) inRoots(abs string) bool {
	return slices.ContainsFunc(p.roots, func(root string) bool { return policy.Within(abs, root) })
}

func (p *pass) addOutside(dir string) {
	if !p.inRoots(dir) && !slices.Contains(p.survey.Outside, dir) {
		p.survey.Outside = append(p.survey.Outside, dir)
	}
}

// follow resolves a path that a file names, and records the way there.
func (p *pass) follow(d protocol.Dependency, start, text string) string {
	if !path.IsAbs(text) {
		text = start + "/" + text
	}
	var resolver hostpath.Resolver
	target := resolver.Resolve(text).Path
	steps := resolver.Visited()
	for _, step := range steps {
		p.stamps.take(step, false)
	}
	for dir := target; dir != "/" && !slices.Contains(steps, dir); dir = path.Dir(dir) {
		steps = append(steps, dir)
	}
	for _, d.Path = range steps {
		if p.tree.At(d.Path).Region().Rights.Has(policy.MayWrite) {
			p.survey.Ways = append(p.survey.Ways, d)
		}
	}
	return target
}

// holdsRoot reports whether freezing a path would freeze a whole root.
func (p *pass) holdsRoot(abs string) bool {
	return slices.ContainsFunc(p.roots, func(root string) bool { return policy.Within(root, abs) })
}

func (p *pass) freeze(d protocol.Dependency, abs string) {
	if d.Path = abs; !p.holdsRoot(abs) {
		p.survey.Frozen = append(p.survey.Frozen, d)
	}
}

// freezeHooks freezes the directory that core.hooksPath names, and returns it. If that is a whole worktree
// or git directory, only the names of hooks are frozen.
func (p *pass) freezeHooks(d protocol.Dependency, start, text string) string {
	dir := p.follow(d, start, text)
	switch {
	case p.repositories[path.Dir(dir)] != nil && path.Base(dir) == "hooks":
	case !path.IsAbs(text) && policy.Within(start, dir) || p.holdsRoot(dir) || p.repositories[dir] != nil:
		for _, name := range hookNames {
			p.freeze(d, p.follow(d, dir, name))
		}
		return dir
	default:
		p.freeze(d, dir)
	}
	p.freezeLinkedHooks(dir)
	return dir
}

func (p *pass) freezeLinkedHooks(dir string) {
	if p.stamps.take(dir, true) != unix.S_IFDIR {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			p.ownFile(path.Join(dir, entry.Name()))
		}
	}
}

// read returns a regular file's content, or nil.
func (p *pass) read(abs string) []byte {
	if p.stamps.take(abs, true) != unix.S_IFREG {
		return nil
	}
	file, err := os.OpenFile(abs, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		// The broker holds a lease on a file that is being written, so the next survey tries again.
		if errors.Is(err, unix.EWOULDBLOCK) {
			p.stamps[abs] = stamp{content: true}
		}
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, gitrules.MaxFileSize))
	return content
}

func (p *pass) readLine(abs string) string { return strings.TrimRight(string(p.read(abs)), "\r\n") }
