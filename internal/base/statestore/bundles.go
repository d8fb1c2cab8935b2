package statestore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sbxc/sbxc/policy"
)

// A bundle shares the state of the file that it was compiled from. It does not hold that file's path, which
// would differ between machines and could be forged. So the store has a symbolic link for each bundle's path.

func (s Store) sourceLink(bundle string) string {
	return filepath.Join(string(s), "bundle-sources", "v1-"+digest(bundle, 12))
}

// NoteCompiled records the file that a bundle was compiled from. A bundle that has state of its own keeps it.
func (s Store) NoteCompiled(bundle, file string) error {
	if known, _ := os.Readlink(s.sourceLink(bundle)); known == bundle || known == file {
		return nil
	}
	if err := os.Remove(s.sourceLink(bundle)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.link(bundle, file)
}

// SourceOf returns the [Owner.File] of a bundle, and records it for later runs. For a bundle that was not
// compiled here, that is the file beside it that has the name of its source, or else the bundle itself.
func (s Store) SourceOf(bundle string, p *policy.Policy) string {
	if known, err := os.Readlink(s.sourceLink(bundle)); err == nil {
		return known
	}
	file := filepath.Join(filepath.Dir(bundle), filepath.Base(p.Origin.File))
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		file = bundle
	}
	// If the store cannot be written, the run says so when it creates its state.
	_ = s.link(bundle, file)
	return file
}

func (s Store) link(bundle, file string) error {
	name := s.sourceLink(bundle)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return os.Symlink(file, name)
}
