package gaps

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// gitFiles stand in for a paths.git entry. They are what tells git which commands to run in the
// repository at the top of the entry's directory.
var gitFiles = [...]string{
	"hooks", "config", "config.worktree", "commondir", "worktrees/*/config.worktree", "worktrees/*/commondir",
	"modules/**/hooks", "modules/**/config", "modules/**/config.worktree", "modules/**/commondir",
}

// Guards returns the policy's guards in the terms that exports have, which are deny and protect. A blank
// entry becomes deny, and approve and git entries become protect. A glob is not narrowed by except entries.
func (rec *Recorder) Guards() []policy.Guard { return rec.guards() }

func (rec *Recorder) lowerGuards() []policy.Guard {
	var guards []policy.Guard
	for _, g := range rec.Policy.Guards() {
		switch g.Kind {
		case policy.PathExcept:
		case policy.PathApprove:
			guards = append(guards, policy.Guard{Kind: policy.PathProtect, Path: g.Path, Why: g.Rule(), Origin: g.Origin})
		case policy.PathGit:
			for _, name := range gitFiles {
				file := policy.Path(strings.TrimSuffix(string(g.Path), "/") + "/.git/" + name)
				guards = append(guards, policy.Guard{Kind: policy.PathProtect, Path: file, Why: g.Rule(), Origin: g.Origin})
			}
		default:
			if g.Denies() {
				g.Kind = policy.PathDeny
			}
			if !rec.isLifted(g) {
				guards = append(guards, g)
			}
		}
	}
	return guards
}

// Tree arranges grants for an export. No part of it that needs approval, or that git's rules cover at
// the top, is writable.
func (rec *Recorder) Tree(grants []policy.Grant) *policy.Tree {
	standIns := slices.DeleteFunc(slices.Clone(rec.Guards()), func(g policy.Guard) bool { return g.Why == "" })
	return policy.Arrange(rec.Layout, grants, slices.Concat(rec.Policy.Guards(), standIns))
}

// IsGuarded reports whether one of [Recorder.Guards] covers a path.
func (rec *Recorder) IsGuarded(abs string) bool { return rec.guardTree().At(abs).Guard() != nil }

// Exception returns an except entry that may lift a guard at some of its paths.
func (rec *Recorder) Exception(g policy.Guard) (policy.PathRule, bool) {
	except, found := rec.exceptions[g.Scope]
	return except, found && g.Why == ""
}

// isLifted reports whether an except entry lifts a guard on one path.
func (rec *Recorder) isLifted(g policy.Guard) bool {
	if _, liftable := rec.Exception(g); !liftable || FeatureOf(g) == export.Globs {
		return false
	}
	left := rec.Decider.Tree().At(rec.Layout.Resolve(g.Path)).Guard()
	return left == nil || g.Denies() && !left.Denies()
}

// GlobGap records that the export does not enforce a guard that has a glob. The other arguments are
// those of [Recorder.GuardedAccess].
func (rec *Recorder) GlobGap(g policy.Guard, why string, roots []string, open func(abs string, right policy.Rights) bool) {
	witness, found := rec.GuardedAccess(g, roots, open)
	if !found || rec.GapIfDenied(export.Globs, why, g.Origin, witness) {
		return
	}
	if _, liftable := rec.Exception(g); liftable {
		rec.Gap(export.Globs, why, g.Origin, string(witness.Verb)+" what "+string(g.Path)+" matches outside paths.except")
	}
}

// brokerFeatures records the entries that only the write broker can enforce as they are written.
func (rec *Recorder) brokerFeatures() {
	writable := slices.DeleteFunc(slices.Clone(rec.Decider.Tree().Regions()), func(r *policy.Region) bool {
		return r.Backing != policy.BackedByHost || !r.Rights.Has(policy.MayWrite) || !FromPolicy(r)
	})
	if slices.ContainsFunc(rec.Policy.Paths, func(rule policy.PathRule) bool { return rule.Kind == policy.PathBlank }) {
		rec.Note("paths.blank is exported as paths.deny, so opening such a file may fail")
	}
	if len(writable) == 0 {
		return
	}
	if undo := rec.Policy.Undo; undo != nil {
		rec.Gap(export.Undo, "only sbxc run keeps what is overwritten and deleted", undo.Origin, "make changes that cannot be undone")
	}
	for _, rule := range rec.Policy.Paths {
		switch rule.Kind {
		case policy.PathApprove:
			rec.Loss(export.Approve, "there is no approver, so the path is exported as protected", rule.Origin, "change "+string(rule.Path)+" with approval")
		case policy.PathGit:
			rec.recordGit(rule, writable)
		}
	}
}

func (rec *Recorder) recordGit(rule policy.PathRule, writable []*policy.Region) {
	root := rec.Layout.Resolve(rule.Path)
	for _, r := range writable {
		dir := r.Path
		if policy.Within(root, dir) && rec.Decider.Decide(rec.File(policy.Write, root, Example)).ReachesHost() {
			dir = root
		}
		if policy.Within(dir, root) {
			rec.GapIfDenied(export.Git, "only the files of the repository at the top are protected", rule.Origin, rec.File(policy.Write, dir, Example, ".git/config"))
			rec.Loss(export.Git, "git's settings are exported as protected", rule.Origin, "change a harmless setting in "+string(rec.Layout.Abbreviate(path.Join(root, ".git/config"))))
			return
		}
	}
}
