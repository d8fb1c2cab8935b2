package review

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/runner"
)

// gitInternals matches the files in which git stores history and the index, and captures their
// git directory. It leaves out configuration, hooks and unknown files, which a reviewer must see.
var gitInternals = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.*?/\.git/)(?:(?:modules|worktrees)/[^/]+/)?(?:` +
		`index|packed-refs|COMMIT_EDITMSG|(?:[A-Z_]+_)?HEAD|AUTO_MERGE|(?:refs|logs)/.*|` +
		`objects/(?:info/|pack/(?:pack-[0-9a-f]+\.(?:pack|idx|rev))?|[0-9a-f]{2}/[0-9a-f]*)?)$`)
})

// gitSummary counts the changes to the internals of one git directory that have the same result.
type gitSummary struct {
	dir, skipped string
	count        int
	// kept is the path of one of the files, if they were kept.
	kept string
}

func (g gitSummary) String() string {
	return fmt.Sprintf("%s (%s to git's objects, refs and index)", g.dir, countChanges(g.count))
}

// splitGit separates git's internals from the changes that are shown one by one. Of those, the
// ones in a git directory come last.
func splitGit(changes []runner.Change) (shown []runner.Change, internals []gitSummary) {
	var inGit []runner.Change
	for _, c := range changes {
		if !inGitDir(c) {
			shown = append(shown, c)
			continue
		}
		match := gitInternals().FindStringSubmatch(string(c.Path))
		if match == nil || c.After != nil && !c.After.Mode.IsDir() && (!c.After.Mode.IsRegular() || c.After.Mode&0o111 != 0) {
			inGit = append(inGit, c)
			continue
		}
		i := slices.IndexFunc(internals, func(g gitSummary) bool { return g.dir == match[1] && g.skipped == c.Skipped })
		if i < 0 {
			i, internals = len(internals), append(internals, gitSummary{dir: match[1], skipped: c.Skipped})
		}
		if internals[i].count++; c.Kept != "" {
			internals[i].kept = c.Kept
		}
	}
	return append(shown, inGit...), internals
}

func inGitDir(c runner.Change) bool { return strings.Contains(string(c.Path), "/.git/") }
