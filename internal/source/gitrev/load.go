package gitrev

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// ErrAbsent is wrapped by the error for a path that the revision does not have.
var ErrAbsent = errors.New("is not in")

var errOutside = errors.New("is outside the repository")

// Load loads a policy file or a bundle directory at the revision. For a path that the revision lacks, the
// error wraps [ErrAbsent].
func (r *Revision) Load(path string, opts lang.Options) (*lang.File, error) {
	found, err := r.stat(path)
	if err != nil {
		return nil, err
	}
	return r.load(path, found, opts)
}

func (r *Revision) load(path string, found entry, opts lang.Options) (file *lang.File, err error) {
	if found.mode == dirMode {
		file, err = r.loadBundle(path, found)
	} else {
		// The change under review may be the one that declares a variable.
		opts.IgnoreUndeclared, opts.Source = true, r
		file, err = lang.Load(path, opts)
	}
	if err != nil {
		// The error is not wrapped, because its line numbers do not refer to the files on the disk.
		return nil, fmt.Errorf("%s does not load at revision %s: %s", path, r.ref, err.Error()+r.copiesAdvice())
	}
	return file, nil
}

// copiesAdvice explains why sbxc get does not help if the revision has a lock, and not the copies.
func (r *Revision) copiesAdvice() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, _, err := r.find(modlock.LockName); err != nil || !r.isUncommittedCopy(modlock.DataDir) {
		return ""
	}
	return fmt.Sprintf("; %s has %s without the copies that it locks; commit %s there first", r.ref, modlock.LockName, modlock.DataDir)
}

// loadBundle copies a bundle out of the revision, so that it gets every check of [bundle.Read].
func (r *Revision) loadBundle(path string, found entry) (*lang.File, error) {
	dir, err := os.MkdirTemp("", "sbxc-base-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	r.mu.Lock()
	entries, err := r.directory(found)
	r.mu.Unlock()
	if err != nil {
		return nil, err
	} else if _, ok := entries["SHA256SUMS"]; !ok {
		return nil, errors.New("it is a directory, and not a bundle")
	}
	for name := range entries {
		if name != filepath.Base(name) || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("it contains the invalid file name %q", name)
		}
		data, err := r.ReadFile(filepath.Join(path, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	b, err := bundle.Read(dir)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), dir, path))
	}
	return &lang.File{Path: path, Policies: []*policy.Policy{b.Manifest.Policy}}, nil
}

// Boundary loads file.sbx, file.sbx:NAME or a bundle directory as a boundary. Files
// inside the repository of base are read from that revision, so that a change cannot widen
// its own boundary. With a nil base, all files are read from the disk. A boundary takes no variables.
func Boundary(base *Revision, ref string) (*policy.Policy, error) {
	file, name, err := boundaryFile(base, ref)
	if err != nil {
		return nil, fmt.Errorf("the boundary: %w", err)
	}
	return file.Policy(name)
}

func boundaryFile(base *Revision, ref string) (file *lang.File, name string, err error) {
	path, name := lang.SplitRef(ref)
	var opts lang.Options
	if base != nil {
		switch found, err := base.stat(path); {
		case err == nil:
			file, err = base.load(path, found, opts)
			return file, name, err
		case errors.Is(err, ErrAbsent):
			return nil, "", fmt.Errorf("%w, from which a boundary inside the repository is read; merge it first, or keep it outside the repository", err)
		case !errors.Is(err, errOutside):
			return nil, "", err
		}
	}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		b, err := bundle.Read(path)
		if err != nil {
			return nil, "", err
		}
		return &lang.File{Path: path, Policies: []*policy.Policy{b.Manifest.Policy}}, name, nil
	}
	// A file outside may extend one inside. A pipe extends nothing.
	if base != nil && err == nil && info.Mode().IsRegular() {
		opts.Source = base
	}
	file, err = lang.Load(path, opts)
	return file, name, err
}
