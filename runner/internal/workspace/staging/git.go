package staging

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/gitindex"
)

// isGitDir reports whether a directory is named as git's, or is a bare repository on the host
// or in the upper directory.
func isGitDir(abs, upper string) bool {
	has := func(name string) bool {
		return stateOf(unix.AT_FDCWD, filepath.Join(abs, name)).exists || upper != "" && stateOf(unix.AT_FDCWD, filepath.Join(upper, name)).exists
	}
	return filepath.Base(abs) == ".git" || has("HEAD") && has("objects") && has("refs")
}

func gitDirReason(failed *Change) string {
	return fmt.Sprintf("a git directory is changed whole or not at all, and %s could not be changed", failed.Shown)
}

// groupByGitDir puts the changes of each git directory together, after all others, and skips
// all of them if one conflicts with the host. New objects come first, so that no ref names an
// object that is not there yet.
func groupByGitDir(changes []Change) {
	deleted, conflicts := map[string]bool{}, map[string]string{}
	for i, c := range changes {
		if c.After == nil {
			deleted[c.gitDir] = deleted[c.gitDir] || c.Path == c.gitDir
		}
		if c.gitDir != "" && c.conflict && conflicts[c.gitDir] == "" {
			conflicts[c.gitDir] = gitDirReason(&changes[i])
		}
	}
	for i := range changes {
		c := &changes[i]
		c.Skipped = cmp.Or(c.Skipped, conflicts[c.gitDir])
	}
	// A git directory that is deleted keeps its place, which is before the deletion of its parent.
	key := func(c Change) string {
		if deleted[c.gitDir] {
			return ""
		}
		return c.gitDir
	}
	rank := func(c Change) int {
		switch {
		case key(c) == "" || c.Path == c.gitDir:
			return 0
		case !strings.HasPrefix(c.Path+"/", c.gitDir+"/objects/"):
			return 2
		case c.After == nil && !c.replaced:
			// Repacking deletes objects, which the old refs need for as long as they are there.
			return 3
		}
		return 1
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Or(strings.Compare(key(a), key(b)), rank(a)-rank(b)) })
}

// indexDigest returns the [gitindex.Digest] of a file, or "" if it is not a git index.
func indexDigest(abs string) string {
	if filepath.Base(abs) != "index" || !stateOf(unix.AT_FDCWD, abs).mode.IsRegular() {
		return ""
	}
	file, err := openRegular(abs)
	if err != nil {
		return ""
	}
	defer file.Close()
	return gitindex.Digest(file)
}
