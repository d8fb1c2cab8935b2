package gitrev

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/lang"
)

// Root returns the top of the working tree, without links.
func (r *Revision) Root() string { return r.root }

// Commit returns the revision's hash.
func (r *Revision) Commit() string { return r.commit }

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

// names returns the paths that a git command lists and that a test accepts, or none if it fails.
func (r *Revision) names(accept func(name string) bool, args ...string) []string {
	listing, _ := git(r.root, args...).Output()
	return slices.DeleteFunc(strings.Split(string(listing), "\x00"), func(name string) bool { return name == "" || !accept(name) })
}

// Tracks reports whether the working tree's index has a path from the top.
func (r *Revision) Tracks(name string) bool {
	return len(r.names(func(other string) bool { return other == name }, "ls-files", "-z", "--cached")) > 0
}

// Vanished returns the revision's accepted paths that the working tree lacks.
func (r *Revision) Vanished(accept func(name string) bool) []string {
	return slices.DeleteFunc(r.names(accept, "ls-tree", "-r", "-z", "--name-only", r.top.id), func(name string) bool {
		_, err := os.Lstat(filepath.Join(r.root, name))
		return err == nil
	})
}

// Changed returns the accepted paths whose content differs between the revision and the working tree, in order.
func (r *Revision) Changed(accept func(name string) bool) []string {
	all := slices.Concat(r.names(accept, "ls-tree", "-r", "-z", "--name-only", r.top.id), r.names(accept, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(all))), func(name string) bool {
		before, beforeErr := r.ReadFile(filepath.Join(r.root, name))
		now, nowErr := readOutside(filepath.Join(r.root, name))
		return (beforeErr == nil) == (nowErr == nil) && bytes.Equal(before, now)
	})
}

// Ignores reports whether the repository at root ignores a path. It is false if there is no repository, or no git.
func Ignores(root, name string) bool {
	return git(root, "check-ignore", "--quiet", "--", name).Run() == nil
}
