package policy

import "path"

// markGitFiles adds the paths that a paths.git entry of the old policy denies only in its own directory.
// It also adds each .git that the new policy's entries deny, since an except entry can open what is beneath one
// without opening the directory itself.
func (f *fileSearch) markGitFiles(marks *Tree) {
	for _, rule := range f.after.policy.Paths {
		if tree := f.after.Tree(); rule.Kind == PathGit && tree.excepts.root != nil {
			marks.at(path.Join(tree.layout.Resolve(rule.Path), ".git"))
		}
	}
	for _, rule := range f.before.policy.Paths {
		if rule.Kind != PathGit {
			continue
		}
		root := f.before.Tree().layout.Resolve(rule.Path)
		if n := f.after.Tree().At(root).exact; n != nil && n.git != nil {
			continue
		}
		for _, name := range [...]string{"commondir", "config", "config.worktree", "hooks"} {
			marks.at(path.Join(root, ".git", name))
		}
	}
}

// tryGit records a gain if git's rules no longer hold in a writable directory. That is one even where
// guards cover the same names, because the rules also judge content, and any directory can be made a repository.
func (f *fileSearch) tryGit(at pathPair) {
	now := f.after.exposureAt(at.new, at.abs, MayWrite)
	if at.old.git.entry == nil || at.new.git.entry != nil || now < askedHost {
		return
	}
	config := at.child(".git").child("config")
	f.compareAt(&config)
	f.found.add(fileGain{
		fileCause: fileCause{kind: byRemovedGit, rule: string(at.old.git.entry.Path)}, was: now, now: now,
		verb: noVerb, abs: at.abs, origin: at.new.region.grantOf(MayWrite).Origin, search: f,
	})
}
