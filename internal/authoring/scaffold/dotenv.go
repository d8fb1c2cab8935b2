package scaffold

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// dotenvTemplate is readable whether or not git tracks it, so that a workload can also create it.
const dotenvTemplate = ".env.example"

// exceptTrackedDotenv adds an except entry for each .env.* file that git tracks. Such a file is in the
// repository's history anyway, and git would see a blank one as changed.
func (p *plan) exceptTrackedDotenv(ctx context.Context, dir string) {
	// The repository's settings could name a file system monitor for git to run.
	listing := commandOutput(ctx, dir, "git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules")
	for file := range strings.SplitSeq(listing, "\x00") {
		names := strings.Split(file, "/")
		i := slices.IndexFunc(names, func(name string) bool { return name == ".env" || strings.HasPrefix(name, ".env.") })
		if i < 0 || names[i] == dotenvTemplate || slices.Contains(names[:i], "node_modules") {
			continue
		}
		entry := "./" + path.Join(names[:i+1]...)
		note := ""
		switch {
		case names[i] == ".env":
			note = fmt.Sprintf("git tracks %s, which the policy hides; if it holds no secret, add it to paths.except", entry)
		case !isPlainName(entry):
			note = fmt.Sprintf("git tracks %q, which the policy hides; paths.except cannot name it, so rename it or except its directory", entry)
		case !slices.Contains(p.except, entry):
			p.except = append(p.except, entry)
		}
		if note != "" && !slices.Contains(p.notes, note) {
			p.notes = append(p.notes, note)
		}
	}
}

// isPlainName reports whether a path means only itself in the paths block.
func isPlainName(name string) bool {
	return utf8.ValidString(name) && !strings.ContainsAny(name, `*?{\`) && !strings.HasSuffix(name, " ") &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}
