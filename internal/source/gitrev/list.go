package gitrev

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/lang"
)

// Root returns the top of the working tree, without links.
func (r *Revision) Root() string { return r.root }

// Relative returns a path from the top of the working tree, with forward slashes, and false if the path lies outside.
func (r *Revision) Relative(name string) (string, bool) {
	rest, inside, err := r.locate(name)
	return filepath.ToSlash(rest), inside && err == nil
}

// List returns the revision's policy files and bundle directories, as sorted paths from its top. It leaves out
// submodules and the directories that skip reports.
func (r *Revision) List(skip func(name string) bool) ([]string, error) {
	return r.list(skip, "ls-tree", "-r", "-z", "--name-only", r.top.id)
}

// ListWorkTree is like [Revision.List], for the files of the working tree that git tracks or does not ignore.
// It may name a file that has been deleted.
func (r *Revision) ListWorkTree(skip func(name string) bool) ([]string, error) {
	return r.list(skip, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
}

func (r *Revision) list(skip func(name string) bool, args ...string) ([]string, error) {
	listing, err := git(r.root, args...).Output()
	if err != nil {
		return nil, fmt.Errorf("cannot list the repository's files with git %s: %w", args[0], err)
	}
	var found []string
	sums := map[string]bool{}
	// Git sorts by byte, so a bundle's SHA256SUMS comes before its manifest.
	for name := range strings.SplitSeq(string(listing), "\x00") {
		switch dir, base := path.Split(name); {
		case base == "SHA256SUMS":
			sums[dir] = true
		case base == "manifest.json" && sums[dir]:
			found = append(found, path.Clean(dir))
		case strings.HasSuffix(base, lang.Extension):
			found = append(found, name)
		}
	}
	found = slices.DeleteFunc(found, func(name string) bool { return slices.ContainsFunc(strings.Split(name, "/"), skip) })
	slices.Sort(found)
	return slices.Compact(found), nil
}
