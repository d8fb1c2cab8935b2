package gitrules

import (
	"fmt"
	"path"
	"regexp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Kind says what a change does.
type Kind uint8

// The kinds of change.
const (
	// Create adds an entry. A regular file starts with Content.
	Create Kind = iota
	// Link adds a hard link to From, or to a file that has no name.
	Link
	// Open opens an existing file for writing, and Rewrite replaces its Old content with Content.
	Open
	Rewrite
	// SetMode sets the mode, and Touch any other metadata.
	SetMode
	Touch
	Remove
	// Move renames From to Path, and Exchange swaps the two.
	Move
	Exchange
)

// Change is one change to the tree.
type Change struct {
	Kind       Kind
	Path, From string
	// Mode is the type and the permissions of the file that the change is about.
	Mode         uint32
	Old, Content []byte
	// Target is the content of a new symbolic link.
	Target string
}

// Verdict says how an allowed change must be made.
type Verdict struct {
	// Draft says that the file's content must pass as a [Rewrite] before it is written.
	Draft bool
	// Seal has the files that come under the rules, by their paths before the change. Each must first be
	// replaced by a copy with this content, since the workload may have it open.
	Seal map[string][]byte
	// Lock says that the new file is a lock file, whose [Info.Own] matters.
	Lock bool
	// AddsWay says that git now depends on a path which another sandbox could turn into a link.
	AddsWay bool
}

// lockLifetime is how long a lock file is taken to belong to a running git.
const lockLifetime = time.Minute

// linkProbe matches the link that git init makes, and removes, to find out whether links work.
var linkProbe = regexp.MustCompile(`^t[[:alnum:]]{6}$`)

// check is the judgement of one change.
type check struct {
	*Judge
	before, after view
	verdict       Verdict
}

// Check decides on a change. The error is a [*protocol.Refused].
func (j *Judge) Check(files Files, change *Change) (Verdict, error) {
	r := &reader{files: files, infos: map[string]Info{}, contents: map[string][]byte{}}
	c := &check{Judge: j, before: view{r, nil}, after: view{r, change}}
	if change.Kind == Rewrite {
		r.contents[change.Path] = change.Old
	}
	err := c.decide(change)
	if r.err != nil {
		err = refuse(change.Path, "it cannot be checked: %v", r.err)
	}
	return c.verdict, err
}

func refusal(verb policy.Verb, abs, why string) error {
	return &protocol.Refused{Verb: verb, Path: abs, NoEdit: true, Reason: "git's rules forbid it, because " + why + "; make this change outside the sandbox"}
}

func refuse(abs, format string, args ...any) error {
	return refusal(policy.Write, abs, fmt.Sprintf(format, args...))
}

func refuseRemoval(abs, format string, args ...any) error {
	return refusal(policy.Delete, abs, fmt.Sprintf(format, args...))
}

func (j *Judge) show(abs string) policy.Path { return j.tree.Layout().Abbreviate(abs) }

func (j *Judge) describe(d protocol.Dependency) string {
	if d.Key == "" {
		return string(j.show(d.File))
	}
	return fmt.Sprintf("%s in %s", d.Key, j.show(d.File))
}

func (c *check) decide(change *Change) error {
	switch abs := change.Path; change.Kind {
	case Open, Rewrite, SetMode, Touch:
		return c.modify(c.locate(c.before, abs), change)
	case Remove:
		return c.lose(c.locate(c.before, abs))
	case Link:
		if change.From != "" && !c.isFree(c.locate(c.before, change.From)) {
			return refuse(change.From, "a hard link would let it be changed unchecked")
		} else if c.locate(c.after, abs).role != ordinary {
			return refuse(abs, "it could be changed unchecked under its other name")
		}
	case Exchange:
		if !c.isFree(c.locate(c.before, abs)) || !c.isFree(c.locate(c.before, change.From)) {
			return refuse(abs, "git's own files cannot be exchanged")
		} else if err := c.add(change.From); err != nil {
			return err
		}
	case Move:
		if err := c.replace(c.locate(c.before, abs)); err != nil {
			return err
		}
	case Create:
	}
	return c.add(change.Path)
}

// isFree reports whether no rule applies to the content of a path.
func (c *check) isFree(p place) bool {
	_, frozen := c.frozenBy(p.path)
	return !frozen && (p.role == ordinary || p.role == lock && !c.isHeld(p))
}

// isHeld reports whether the path is a lock file that the host's git may be about to rename.
func (c *check) isHeld(p place) bool {
	info := c.before.stat(p.path)
	return p.role == lock && info.Mode != 0 && !info.Own && time.Since(info.Modified).Abs() < lockLifetime
}

// checkFixed refuses the paths that no change may touch.
func (c *check) checkFixed(p place, refuse func(string, string, ...any) error) error {
	switch d, frozen := c.frozenBy(p.path); {
	case frozen:
		return refuse(p.path, "%s leads there", c.describe(d))
	case p.role == hook:
		return refuse(p.path, "git runs it as a hook")
	case c.isHeld(p):
		return refuse(p.path, "a git outside this sandbox holds the lock")
	}
	return nil
}

// modify checks a change to a file that stays where it is.
func (c *check) modify(p place, change *Change) error {
	if err := c.checkFixed(p, refuse); err != nil {
		return err
	}
	switch kind := change.Kind; {
	case kind == SetMode:
		return c.checkMode(p, change.Mode)
	case kind == Touch || p.role == ordinary || p.role == lock:
		return nil
	case kind == Rewrite:
		return c.checkContent(p)
	// An empty file is judged like a new one. gVisor's file server creates a file, and then opens it again.
	case (p.role == config || p.role == commonDir) && !p.top && isRegular(c.before.mode(p.path)) && len(c.before.read(p.path)) == 0:
	case p.role == config:
		return refuse(p.path, "only a change that is made through its lock file, as git config does, can be checked")
	case p.role == dotGit && p.top, p.role == commonDir, p.role == hooksDir:
		return refuse(p.path, "it says where git finds its settings and hooks")
	case p.role == oldRemote:
		return refuse(p.path, "it defines a remote")
	}
	c.verdict.Draft = true
	return nil
}

func (c *check) checkMode(p place, mode uint32) error {
	switch {
	case isDir(mode) && !listable(mode):
		if p.role == hooksDir || p.role == hookCopy {
			return refuse(p.path, "git could no longer run its hooks")
		} else if d, ok := c.dependencyBeneath(p.path); ok {
			return refuse(p.path, "it would hide %s", c.describe(d))
		}
	case p.role == hookCopy && !isDir(mode):
		return c.checkHookCopy(p, mode)
	case p.role != ordinary && !isDir(mode) && mode&unix.S_IRUSR == 0:
		return refuse(p.path, "git could no longer read it")
	}
	return nil
}

// lose checks that an entry may cease to be what it is to git.
func (c *check) lose(p place) error {
	if err := c.checkFixed(p, refuseRemoval); err != nil {
		return err
	}
	mode := c.before.mode(p.path)
	if d, ok := c.wayThrough(p.path); ok && isLink(mode) {
		return refuseRemoval(p.path, "%s leads through this link", c.describe(d))
	}
	switch {
	case p.top:
		return refuseRemoval(p.path, "it belongs to the workspace's own repository")
	case p.role == config && !isDir(mode):
		return c.checkConfigLoss(p)
	}
	return nil
}

// replace checks the entry that a rename overwrites. A file with a role is compared with its successor later.
func (c *check) replace(old place) error {
	mode := c.before.mode(old.path)
	if mode == 0 || old.role == config && isRegular(mode) {
		return nil
	}
	return c.lose(old)
}

// add checks an entry that appears at a path, with all that is in it, and the neighbours whose roles it changes.
func (c *check) add(abs string) error {
	if err := c.checkTree(abs, c.after.mode(abs)); err != nil {
		return err
	}
	dir, name := path.Dir(abs), path.Base(abs)
	switch {
	case c.Scope(dir) == "":
		return nil
	case completesGitDir(name) && hasGitShape(c.after, dir) && !hasGitShape(c.before, dir):
		// Git would use it as soon as the .git beside it was damaged.
		if c.after.has(join(dir, ".git")) {
			return refuse(abs, "it would make %s a second git directory", c.show(dir))
		}
	case name != ".git" || len(c.survey.RelativeHooks) == 0:
		return nil
	}
	return c.checkEntries(dir)
}

func (c *check) checkEntries(dir string) error {
	for _, entry := range c.after.list(dir) {
		if err := c.checkTree(join(dir, entry.Name), entry.Type); err != nil {
			return err
		}
	}
	return nil
}

// checkTree compares an entry, and everything beneath it, with what it was before the change.
func (c *check) checkTree(abs string, mode uint32) error {
	origin := c.after.origin(abs)
	if c.concernsPath(abs, mode) || origin != "" && c.concernsPath(origin, mode) {
		if err := c.checkEntry(c.locate(c.after, abs), origin); err != nil {
			return err
		}
	}
	if !isDir(mode) {
		return nil
	}
	return c.checkEntries(abs)
}

func (c *check) checkEntry(now place, origin string) error {
	var was place
	if origin != "" {
		was = c.locate(c.before, origin)
	}
	mode, moved := c.after.mode(now.path), origin != now.path
	// Only a file that travels with its git directory keeps its role. One that is renamed by itself is new there.
	kept := origin != "" && was.role == now.role && (was.gitDir == "") == (now.gitDir == "") &&
		(!moved || now.gitDir != "" && c.after.origin(now.gitDir) == was.gitDir && was.gitDir != now.gitDir)
	if kept && !moved {
		return nil
	}
	_, frozen := c.frozenBy(origin)
	if origin != "" && moved && (!kept || frozen || was.top || isLink(mode) || c.isHeld(was)) {
		if err := c.lose(was); err != nil {
			return err
		}
	}
	if d, frozen := c.frozenBy(now.path); frozen && moved {
		return refuse(now.path, "%s leads there", c.describe(d))
	} else if isLink(mode) {
		return c.checkLink(now)
	} else if !kept {
		return c.arrive(now, origin, mode)
	} else if now.role == config && !isDir(mode) {
		return c.checkConfigMove(now)
	} else if now.role == commonDir {
		return c.checkContent(now)
	}
	return nil
}

// arrive checks an entry that takes on a role.
func (c *check) arrive(p place, origin string, mode uint32) error {
	switch {
	case p.role == hook:
		return refuse(p.path, "git would run it as a hook")
	case p.role == dotGit && isDir(mode):
		return c.checkWorktree(p.path)
	case p.role == ordinary || isDir(mode) && p.role != commonDir:
		return nil
	case p.role == lock:
		c.verdict.Lock = origin == ""
		return nil
	case !isRegular(mode), p.role == hooksDir, p.role == oldRemote, p.role == dotGit && p.top:
		return refuse(p.path, "git would take it for a part of its settings")
	case p.role == config && p.top && origin == "" && !c.after.has(join(p.gitDir, "objects")):
		return refuse(p.path, "only a change that is made through its lock file, as git config does, can be checked")
	case origin == "":
		c.verdict.Draft = true
	default:
		if c.verdict.Seal == nil {
			c.verdict.Seal = map[string][]byte{}
		}
		c.verdict.Seal[origin] = c.after.read(p.path)
	}
	if err := c.checkMode(p, mode); err != nil {
		return err
	}
	return c.checkContent(p)
}

// checkLink checks a symbolic link that appears at a path.
func (c *check) checkLink(p place) error {
	if d, ok := c.wayThrough(p.path); ok {
		return refuse(p.path, "a link here would redirect %s", c.describe(d))
	}
	change := c.after.change
	if p.role == ordinary && change.Kind == Create && change.Target == "testing" && p.path == change.Path && linkProbe.MatchString(path.Base(p.path)) {
		return nil
	} else if p.role != ordinary || p.gitDir != "" {
		return refuse(p.path, "git would read or write through a link here")
	}
	for i := range c.survey.RelativeHooks {
		hooks := &c.survey.RelativeHooks[i]
		for dir := path.Dir(p.path); c.Scope(dir) != "" && dir != "/"; dir = path.Dir(dir) {
			if policy.Within(join(dir, hooks.Path), p.path) && c.runsHooksIn(c.after, dir, hooks, "") {
				return refuse(p.path, "a link here would redirect %s", c.describe(hooks.Dependency))
			}
		}
	}
	return nil
}
