package undo

import (
	"errors"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/gitpath"
)

// Git runs the commands that a git directory's config and hooks name. A workload cannot write those in a git
// directory, but it can once it has removed HEAD, for example. So undo restores a git directory whole or not
// at all, and last of all restores the names that make it one.

var (
	errNotNamed  = errors.New("it is not among the paths that were named")
	errNewGitDir = errors.New("its directory has become a git directory since the run, and git could run commands from the old version")
	errPlanted   = errors.New("it is newer than the run, and git could run commands from it; check it, and move it away")
)

// gitDir is an outermost directory that is, was or could become a git directory.
type gitDir struct {
	dir *node
	// members are the changes that are undone together.
	members []*node
	// cause is the path that keeps them from being undone, and why says how.
	cause string
	why   error
}

type gitDirs struct {
	all []*gitDir
	of  map[*node][]*gitDir
}

// isMarker reports whether restoring a name can turn a directory into a git directory or a working tree.
func isMarker(name string) bool {
	return name == "HEAD" || name == "commondir" || name == "objects" || name == "refs" || name == ".git"
}

// isPointer reports whether a file tells git to use another directory.
func isPointer(n *node) bool {
	return !n.isDir && (n.origin.name == "commondir" || n.origin.name == ".git")
}

// gitShape says how much of a git directory a directory is. The values are part of the log's format.
type gitShape uint8

const (
	plainDir gitShape = iota
	// objectStore has objects and refs, which is enough for the target of a commondir file.
	objectStore
	wholeGitDir
)

// shapeOf counts the names that a directory had before the run too.
func shapeOf(d *disk, n *node) gitShape {
	d.trim()
	has := func(name string) bool {
		return n.entries[name] != nil || n.origins[name] != nil || d.has(place{n, name})
	}
	switch store := has("objects") && has("refs"); {
	case n.origin.name == ".git" || n.now.name == ".git" || has("HEAD") && (store || has("commondir")):
		return wholeGitDir
	case store:
		return objectStore
	}
	return plainDir
}

// namesCommands reports whether a file in a git directory can make git run a command.
func namesCommands(at gitpath.Place, name string) bool {
	return at.Kind >= gitpath.Config || name == "git-rebase-todo"
}

// becomesSetting reports whether restoring a node could give commands to one of the directories that have
// become git's since the run. Git's rules never saw the old version, which an earlier run may have written.
func becomesSetting(n *node, newer map[*node]bool) bool {
	within := ""
	for at := n.origin; at.exists(); at = at.dir.origin {
		within = "/" + at.name + within
		if newer[at.dir] && (namesCommands(gitpath.Classify(".git"+within), n.origin.name) || n.isDir && n.now.exists() && n.displaced()) {
			return true
		}
	}
	return false
}

func findGitDirs(p *plan) gitDirs {
	g, d := gitDirs{of: map[*node][]*gitDir{}}, &p.run.disk
	// stores holds the directories that a commondir file could lead to.
	found, stores := map[*node]*gitDir{}, map[*node]*gitDir{}
	newer := map[*node]bool{}
	for n := range p.run.tree.all {
		if !n.isDir {
			continue
		}
		shape := shapeOf(d, n)
		if shape != plainDir {
			stores[n] = &gitDir{dir: n}
		}
		if shape == wholeGitDir {
			found[n] = stores[n]
		}
		if shape > n.shape && !n.created() {
			newer[n] = true
		}
	}
	var pointers, inStores []*node
	for n := range p.run.tree.all {
		if !n.pending() {
			continue
		}
		for _, view := range [...]func(*node) place{origin, now} {
			if dir := outermost(found, n, view); dir != nil && (len(g.of[n]) == 0 || g.of[n][0] != dir) {
				if len(dir.members) == 0 {
					g.all = append(g.all, dir)
				}
				dir.members, g.of[n] = append(dir.members, n), append(g.of[n], dir)
			}
		}
		if len(newer) > 0 && !p.force && p.chosen[n] && becomesSetting(n, newer) {
			p.skipped[n] = errNewGitDir
		}
		if isPointer(n) {
			pointers = append(pointers, n)
		} else if outermost(stores, n, origin) != nil || outermost(stores, n, now) != nil {
			inStores = append(inStores, n)
		}
	}
	// A pointer may lead to any of the others, so it is restored only with all of them.
	for _, other := range inStores {
		p.neededBy[other] = append(p.neededBy[other], pointers...)
		for _, pointer := range pointers {
			if !p.chosen[other] && p.chosen[pointer] && p.skipped[pointer] == nil {
				p.skipped[pointer] = errors.New("it points git to another directory, so it is restored only with every git directory that the run changed")
			}
		}
	}
	return g
}

func outermost(dirs map[*node]*gitDir, n *node, view func(*node) place) (dir *gitDir) {
	for ; n != nil; n = view(n).dir {
		if dirs[n] != nil {
			dir = dirs[n]
		}
	}
	return dir
}

// spread skips the rest of the git directories in which a node is skipped.
func (g gitDirs) spread(p *plan, n *node) {
	// A new directory may have to stay for the sake of the host's files. So may a file that is simply gone.
	_, blocked := errors.AsType[blockedError](p.skipped[n])
	stays := n.created() && n.isDir && (blocked || errors.Is(p.skipped[n], errNotEmpty))
	if stays && (p.force || isObject(n)) || p.force && n.content == lost && !n.now.exists() && !isMarker(n.origin.name) {
		return
	}
	for _, dir := range g.of[n] {
		dir.skip(p, n.shownPath(), p.skipped[n])
	}
}

func (dir *gitDir) skip(p *plan, cause string, why error) {
	if dir.why != nil {
		return
	}
	dir.cause, dir.why = cause, why
	for _, n := range dir.members {
		p.skip(n, blockedError{dir.dir})
	}
}

// check skips the git directories that would be restored in part, or around files that are not the user's.
func (g gitDirs) check(p *plan) {
	for _, dir := range g.all {
		var chosen, completes bool
		var left *node
		for _, n := range dir.members {
			if !p.chosen[n] {
				left = n
				continue
			}
			chosen = true
			if isMarker(n.origin.name) && (n.displaced() || !isValidHead(&p.run.disk, n)) {
				completes = true
			}
		}
		switch {
		case !chosen:
		case left != nil:
			dir.skip(p, left.shownPath(), errNotNamed)
		case completes:
			if planted := dir.findPlanted(p); planted != "" {
				dir.skip(p, planted, errPlanted)
			}
		}
		if chosen && dir.why == nil {
			if message := dir.findCommit(p); message != "" {
				dir.skip(p, message, errChanged)
			}
		}
	}
}

// isValidHead is false for a file named HEAD with which git would not take its directory for a repository.
func isValidHead(d *disk, n *node) bool {
	if n.now.name != "HEAD" {
		return true
	}
	valid, _ := regexp.MatchString(`^(ref: refs/|[0-9a-f]{40})`, readStart(d, n, 255))
	return valid
}

// isObject reports whether a node is one of git's objects or packs, or a directory of them.
func isObject(n *node) bool {
	dir := n.now
	if !n.isDir && dir.exists() {
		dir = dir.dir.now
	}
	return dir.exists() && dir.dir.now.name == "objects" && !dir.dir.created() && (len(dir.name) == 2 || dir.name == "pack")
}

// findForeign returns the path of a file in a git directory that undo leaves as it is and that passes a
// test, or "". It does not look among the objects.
func (dir *gitDir) findForeign(p *plan, test func(gitpath.Place, string, *unix.Stat_t) bool) string {
	var search func(parent entry, n *node, at gitpath.Place, path string) string
	search = func(parent entry, n *node, at gitpath.Place, path string) string {
		opened, err := parent.open(unix.O_RDONLY | unix.O_DIRECTORY)
		if err != nil {
			return ""
		}
		defer opened.Close()
		names, _ := opened.Readdirnames(-1)
		for _, name := range names {
			e, known := entry{int(opened.Fd()), name}, (*node)(nil)
			if n != nil {
				known = n.entries[name]
			}
			switch stat, err := e.stat(); {
			case err != nil || name == "objects" && !at.InModules():
			case isDir(stat.Mode):
				if found := search(e, known, at.Child(name), path+"/"+name); found != "" {
					return found
				}
			case (known == nil || !p.chosen[known] && !known.restored) && test(at.Child(name), name, stat):
				return path + "/" + name
			}
		}
		return ""
	}
	p.run.disk.trim()
	e, err := p.run.disk.entry(dir.dir.now)
	if err != nil {
		return ""
	}
	return search(e, dir.dir, gitpath.Classify(".git"), dir.dir.path(now))
}

// findPlanted returns the path of a file that can name commands and is newer than the run, or "". A later
// run may have written it while this was no git directory. A workload cannot set the ctime.
func (dir *gitDir) findPlanted(p *plan) string {
	return dir.findForeign(p, func(at gitpath.Place, name string, stat *unix.Stat_t) bool {
		return namesCommands(at, name) && stat.Ctim.Nano() > p.run.ended
	})
}

// findCommit returns the path of the message of a commit that is newer than the run's index, or "". Committing
// what the run has staged may change nothing that the run did.
func (dir *gitDir) findCommit(p *plan) string {
	i := slices.IndexFunc(dir.members, func(n *node) bool { return n.digest != "" && n.now.dir == dir.dir })
	if i < 0 || p.force {
		return ""
	}
	return dir.findForeign(p, func(_ gitpath.Place, name string, stat *unix.Stat_t) bool {
		return name == "COMMIT_EDITMSG" && stat.Mtim.Nano() > dir.members[i].seen.mtime
	})
}

// usedSince reports whether someone else has used a git directory since the run began. It goes by modification
// times, which undoing a later run restores.
func (dir *gitDir) usedSince(p *plan) bool {
	return dir.findForeign(p, func(_ gitpath.Place, _ string, stat *unix.Stat_t) bool {
		return stat.Mtim.Nano() > p.run.Started.UnixNano()
	}) != ""
}

// spareObjects leaves the run's objects in each git directory that has been used since, because a newer branch,
// tag or stash may need them. It returns those directories.
func (g gitDirs) spareObjects(p *plan) (spared []*node) {
	for _, dir := range g.all {
		var objects []*node
		for _, n := range dir.members {
			if n.created() && isObject(n) && p.due(n) {
				objects = append(objects, n)
			}
		}
		if len(objects) > 0 && dir.usedSince(p) {
			for _, n := range objects {
				p.run.add(record{op: opRestored, id: n.id})
			}
			spared = append(spared, dir.dir)
		}
	}
	return spared
}
