package runner

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/gitdir"
)

// hintAtFailure says what the sandbox may have had to do with a command's failure.
func (s *Sandbox) hintAtFailure(ended *protocol.Ended) {
	switch ended.Reached {
	case policy.QuotaFileSize:
		s.events.warn("a file reached %s", s.policy.DescribeQuota(ended.Reached))
	case policy.QuotaScratch:
		s.events.warn("scratch reached %s", s.policy.DescribeQuota(ended.Reached))
	}
	if ended.NetworkTried {
		s.events.emit(Denied, "the command tried to use the network, and the policy has no egress rule")
	}
	readable := func(abs string) bool {
		return s.plan.Decider.Decide(policy.Access{Verb: policy.Read, Path: policy.Path(abs)}).ReachesHost()
	}
	if !readable(s.plan.Layout.Workspace) {
		return
	}
	if repo, ok := gitdir.Find(s.plan.Layout.Workspace); ok && repo.Linked && repo.Top == s.plan.Layout.Workspace && !readable(repo.Common) {
		s.events.warn("the workspace is a git worktree, whose repository lies outside it; for git to work, add %q to paths.read, or to paths.write with its hooks and config in paths.protect",
			s.plan.Layout.Abbreviate(repo.Common))
	}
}

// warnOfOtherNames warns of a denied file with hard links, since a rule covers a name.
func (s *Sandbox) warnOfOtherNames(masked []string) {
	for _, secret := range s.policy.Secrets {
		if abs := s.plan.Layout.Resolve(secret.File); secret.File != "" && !slices.Contains(masked, abs) {
			masked = append(slices.Clip(masked), abs)
		}
	}
	for _, abs := range masked {
		var stat unix.Stat_t
		if unix.Lstat(abs, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink > 1 {
			s.events.warn("the denied %s has another name, a hard link, which the denial does not cover; look for it with find -samefile", s.plan.Layout.Abbreviate(abs))
			return
		}
	}
}

// warnOfTracked warns of denied files that git tracks, which it then sees as changed.
func (s *Sandbox) warnOfTracked(masked []string) {
	if len(masked) == 0 {
		return
	}
	repo, ok := gitdir.Find(s.plan.Layout.Workspace)
	if !ok {
		return
	}
	tracked := repo.Tracked(masked)
	if len(tracked) == 0 {
		return
	}
	const shown = 3
	var names []string
	for _, abs := range tracked[:min(len(tracked), shown)] {
		names = append(names, string(s.plan.Layout.Abbreviate(abs)))
	}
	if len(tracked) > shown {
		names = append(names, "and more")
	}
	s.events.warn("git tracks the denied %s: git cannot read it inside, and its committed contents can still be read from .git", strings.Join(names, ", "))
}
