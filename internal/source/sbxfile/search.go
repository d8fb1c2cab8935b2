package sbxfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// maxLinks bounds a search, since links to directories of links multiply.
const maxLinks = 1000

// ErrNoPolicy is wrapped by the error for a directory without policy files.
var ErrNoPolicy = errors.New("contains no " + lang.Extension + " file; sbxc init writes one")

// Skips reports whether a search leaves out a directory of this name.
func Skips(name string) bool {
	return name == ".git" || name == "node_modules" || name == modlock.DataDir
}

// searcher finds every name beneath a directory under which a policy could be run. A
// change that replaces a policy with a link or a bundle must not hide it from the search.
type searcher struct {
	// root is the repository, or else the directory. Links that leave it are not followed,
	// because a change to the repository cannot add a policy outside it.
	root  string
	links int
	found []string
}

func search(directory string) ([]string, error) {
	root, err := realPath(directory)
	if err != nil {
		return nil, err
	}
	s := searcher{root: root}
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			s.root = dir
			break
		}
	}
	if err = s.walk(directory, nil); err == nil && len(s.found) == 0 {
		err = fmt.Errorf("%s %w", directory, ErrNoPolicy)
	}
	return s.found, err
}

func realPath(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// walk searches a directory. followed holds the targets of the links that led to it.
func (s *searcher) walk(directory string, followed []string) error {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(directory, entry.Name())
		switch file, _ := lang.SplitRef(name); {
		case Skips(name) && isDirectory(path):
		case strings.HasSuffix(file, lang.Extension) && bundle.Is(path):
			err = fmt.Errorf("%s is a bundle that is named like a policy file; rename it", path)
		case entry.IsDir():
			err = s.walk(path, followed)
		case strings.HasSuffix(name, lang.Extension):
			s.found = append(s.found, path)
		case entry.Type() == fs.ModeSymlink:
			err = s.follow(path, followed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *searcher) follow(link string, followed []string) error {
	if !isDirectory(link) {
		return nil
	}
	target, err := realPath(link)
	if err != nil || !policy.Within(target, s.root) || slices.Contains(followed, target) {
		return err
	}
	if s.links++; s.links > maxLinks {
		return fmt.Errorf("%s exceeds the limit of %d links to directories in one search; name the policy files instead", link, maxLinks)
	}
	return s.walk(link, append(slices.Clip(followed), target))
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
