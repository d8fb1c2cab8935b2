package scaffold

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// dotenvTemplate is readable whether or not git tracks it, so that a workload can also create it.
const dotenvTemplate = ".env.example"

const stillInHistory = "the workload cannot open it, but can read what was committed from .git"

// exceptTrackedDotenv adds an except entry for each .env.* file that git tracks. Such a file is in the
// repository's history anyway, and git would see a blank one as changed. The entry matches beneath any
// directory, so that git can check the file out in a new worktree or clone.
func (p *plan) exceptTrackedDotenv(ctx context.Context, dir string) {
	tracked := dotenvPaths(trackedFiles(ctx, dir))
	present := sync.OnceValue(func() []string { return findDotenv(dir) })
	for _, file := range tracked {
		if path.Base(file) == ".env" {
			p.notes = append(p.notes, fmt.Sprintf("git tracks ./%s: %s; if it holds no secret, add %q to paths.except", file, stillInHistory, "./**/"+file))
			continue
		} else if !isPlainName(file) {
			p.notes = append(p.notes, fmt.Sprintf("git tracks %q: %s; paths.except cannot name it, so rename it or except its directory", "./"+file, stillInHistory))
			continue
		}
		i := slices.IndexFunc(present(), func(other string) bool {
			return strings.HasSuffix(other, "/"+file) && !slices.Contains(tracked, other) &&
				trackedFiles(ctx, filepath.Join(dir, path.Dir(other)), path.Base(other)) == ""
		})
		if i < 0 {
			p.except, p.exceptsTracked = append(p.except, "./**/"+file), true
			continue
		}
		p.except = append(p.except, "./"+file)
		p.notes = append(p.notes, fmt.Sprintf("git tracks ./%s but not %q, so only the first is excepted, and git worktree add and git clone cannot write a copy of it inside", file, "./"+present()[i]))
	}
}

// trackedFiles returns the files that git tracks beneath a directory, each followed by a NUL.
func trackedFiles(ctx context.Context, dir string, names ...string) string {
	// The repository's settings could name a file system monitor for git to run.
	return commandOutput(ctx, dir, append([]string{"git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "-z", "--recurse-submodules", "--"}, names...)...)
}

// dotenvPaths returns the files in a listing, or the directories above them, that the policy makes blank.
func dotenvPaths(listing string) []string {
	var paths []string
	for file := range strings.SplitSeq(listing, "\x00") {
		names := strings.Split(file, "/")
		if i := slices.IndexFunc(names, isDotenv); i >= 0 && names[i] != dotenvTemplate && !slices.Contains(names[:i], "node_modules") {
			paths = append(paths, path.Join(names[:i+1]...))
		}
	}
	return slices.Compact(paths)
}

func isDotenv(name string) bool { return name == ".env" || strings.HasPrefix(name, ".env.") }

// findDotenv returns the .env files beneath a directory, as relative paths.
func findDotenv(dir string) []string {
	var found []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case isDotenv(entry.Name()):
			found = append(found, name)
		}
		return nil
	})
	return found
}

// isPlainName reports whether a path means only itself in the paths block.
func isPlainName(name string) bool {
	return utf8.ValidString(name) && !strings.ContainsAny(name, `*?{\`) && !strings.HasSuffix(name, " ") &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}
