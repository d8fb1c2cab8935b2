// Package gitrev reads policies from a git revision. It reads only git objects: it runs
// none of the repository's hooks or filters, fetches nothing, and ignores the working tree.
package gitrev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
)

// Revision is one commit of a repository. It is safe for concurrent use.
type Revision struct {
	ref, commit string
	// root is the top of the working tree, without links.
	root string
	top  entry

	mu     sync.Mutex
	stores []*objects
	// submodules maps the commit of each submodule that has been entered to its top directory.
	submodules  map[string]entry
	directories map[string]map[string]entry
}

// Open finds ref in the repository that contains the directory dir.
func Open(dir, ref string) (*Revision, error) {
	if ref == "" || strings.HasPrefix(ref, "-") || strings.ContainsAny(ref, "\x00\n") {
		return nil, fmt.Errorf("%q is not a git revision; name a branch, a tag or a commit, such as origin/main", ref)
	}
	root, err := workTreeRoot(dir)
	if err != nil {
		return nil, err
	}
	shallow, err := gitLine(root, "rev-parse", "--is-shallow-repository")
	if err != nil {
		return nil, err
	}
	commit, err := gitLine(root, "rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	switch {
	case err != nil && shallow == "true":
		return nil, fmt.Errorf("this shallow clone has no commit %q; fetch it, or clone with full history (fetch-depth: 0 in GitHub Actions, GIT_DEPTH: 0 in GitLab)", ref)
	case err != nil:
		return nil, fmt.Errorf("the repository at %s has no commit %q; check the name, or run git fetch", root, ref)
	}
	tree, err := gitLine(root, "rev-parse", "--verify", commit+"^{tree}")
	if err != nil {
		return nil, err
	}
	store, err := openObjects(root)
	if err != nil {
		return nil, err
	}
	return &Revision{
		ref: ref, commit: commit, root: root, top: entry{dirMode, tree, store}, stores: []*objects{store},
		submodules: map[string]entry{}, directories: map[string]map[string]entry{},
	}, nil
}

// OpenFor finds ref in the repository of a file or directory. If the path enters the current directory's
// repository, that one is used, even if a change has put a link or submodule in the path.
func OpenFor(path, ref string) (*Revision, error) {
	if root, err := workTreeRoot("."); err == nil {
		if _, inside, _ := (&Revision{root: root}).locate(path); inside {
			return Open(root, ref)
		}
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return Open(path, ref)
	}
	return Open(filepath.Dir(path), ref)
}

// workTreeRoot looks for .git, which no commit can contain.
// Git's own search would also stop at a bare repository that a pull request has planted in a subdirectory.
func workTreeRoot(dir string) (string, error) {
	start, err := filepath.Abs(dir)
	if err == nil {
		start, err = filepath.EvalSymlinks(start)
	}
	if err != nil {
		return "", err
	}
	for dir = start; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("%s is not in a git repository, so it has no revision to compare with", start)
		}
	}
}

// Close ends the git processes that read the revision.
func (r *Revision) Close() (err error) {
	for _, store := range r.stores {
		err = errors.Join(err, store.close())
	}
	return err
}

// locate follows a path on the disk until it enters the repository, and returns the
// rest. No link of the working tree is followed, since the change under review
// may have created it. For a path that stays outside, it returns the real path.
func (r *Revision) locate(path string) (rest string, inside bool, err error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", false, err
	}
	here, todo := "/", strings.Split(abs, "/")
	for links := 0; ; {
		if rest := filepath.Join(append([]string{"."}, todo...)...); here == r.root && filepath.IsLocal(rest) {
			return rest, true, nil
		} else if len(todo) == 0 {
			return here, false, nil
		} else if here == r.root {
			todo = strings.Split(rest, "/")
		}
		next := filepath.Join(here, todo[0])
		todo = todo[1:]
		target, err := os.Readlink(next)
		if err != nil {
			here = next
			continue
		}
		if links++; links > maxLinks {
			return "", false, errLinkLoop
		}
		if filepath.IsAbs(target) {
			here = "/"
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
}

// EvalSymlinks implements [lang.Source]. A path outside the repository is resolved on the disk.
func (r *Revision) EvalSymlinks(path string) (string, error) {
	rest, inside, err := r.locate(path)
	if err != nil {
		return "", err
	} else if !inside {
		return filepath.EvalSymlinks(rest)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isUncommittedCopy(rest) {
		return filepath.EvalSymlinks(filepath.Join(r.root, rest))
	}
	rest, _, err = r.find(rest)
	return filepath.Join(r.root, rest), err
}

// ReadFile implements [lang.Source].
func (r *Revision) ReadFile(path string) ([]byte, error) {
	rest, inside, err := r.locate(path)
	if err != nil {
		return nil, err
	} else if !inside {
		return readOutside(rest)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isUncommittedCopy(rest) {
		return readOutside(filepath.Join(r.root, rest))
	}
	_, found, err := r.find(rest)
	if err != nil {
		return nil, err
	} else if found.mode == dirMode {
		return nil, errors.New("it is a directory")
	}
	return found.store.read(found.id)
}

// isUncommittedCopy reports whether a path lies among the vendored parents of a revision that has committed only
// their lock. The copies on the disk can stand in, because the loader checks them against that lock.
func (r *Revision) isUncommittedCopy(rest string) bool {
	if first, _, _ := strings.Cut(rest, "/"); first != modlock.DataDir {
		return false
	}
	_, _, err := r.find(modlock.DataDir)
	return errors.Is(err, fs.ErrNotExist)
}

func readOutside(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > lang.MaxFileSize {
		return nil, fmt.Errorf("it is not a regular file of at most %d MiB", lang.MaxFileSize>>20)
	}
	return os.ReadFile(path)
}

// stat finds a path of the repository in the revision.
func (r *Revision) stat(path string) (entry, error) {
	rest, inside, err := r.locate(path)
	if err != nil {
		return entry{}, fmt.Errorf("%s: %w", path, err)
	} else if !inside {
		return entry{}, fmt.Errorf("%s %w at %s, so %s has no version of it", path, errOutside, r.root, r.ref)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found, err := r.find(rest)
	if errors.Is(err, fs.ErrNotExist) {
		return entry{}, fmt.Errorf("%s %w %s", path, ErrAbsent, r.ref)
	} else if err != nil {
		return entry{}, fmt.Errorf("cannot read %s at %s: %w", path, r.ref, err)
	}
	return found, nil
}
