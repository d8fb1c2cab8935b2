package module

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/modlock"
)

const stagingPrefix = ".staging-"

// installation changes a store on the disk. It writes everything to a staging directory first,
// and then only renames, which it can undo. A reader in between finds a digest that does not
// match, and never a mixture of versions.
type installation struct {
	// root cannot be left, even by a link that appears meanwhile.
	root    *os.Root
	staging string
	// renames are made in order, and done counts those that were.
	renames []rename
	done    int
}

type rename struct{ from, to string }

// install makes the changes of all the stores, or of none.
func install(stores []*store) (err error) {
	var all []*installation
	defer func() {
		for _, in := range all {
			err = errors.Join(err, in.finish(err != nil))
		}
	}()
	for _, s := range stores {
		root, err := os.OpenRoot(s.root)
		if err != nil {
			return err
		}
		in := &installation{root: root, staging: path.Join(modlock.ModulesDir, stagingPrefix+rand.Text())}
		all = append(all, in)
		if err := in.stage(s); err != nil {
			return fmt.Errorf("cannot write to %s: %w", s.path("", ""), err)
		}
	}
	for _, in := range all {
		for ; in.done < len(in.renames); in.done++ {
			if err := in.root.Rename(in.renames[in.done].from, in.renames[in.done].to); err != nil {
				return fmt.Errorf("cannot change %s: %w", in.root.Name(), err)
			}
		}
	}
	return nil
}

func (in *installation) stage(s *store) error {
	for _, directory := range slices.Sorted(maps.Keys(s.modules)) {
		m := s.modules[directory]
		if m.installed {
			continue
		}
		staged, final := path.Join(in.staging, directory), path.Join(modlock.ModulesDir, directory)
		for name, content := range m.files {
			if err := in.write(path.Join(staged, name), content); err != nil {
				return err
			}
		}
		in.discard(final)
		in.renames = append(in.renames, rename{staged, final})
	}
	for _, directory := range s.unused() {
		in.discard(path.Join(modlock.ModulesDir, directory))
	}
	// The lock comes last, and is replaced in one step. One that means the same keeps its line endings and comments.
	before := modlock.Format(slices.Collect(maps.Values(s.locked)))
	switch entries := s.entries(); {
	case len(entries) > modlock.MaxModules:
		return errTooManyModules
	case slices.Equal(before, modlock.Format(entries)):
	case len(entries) == 0:
		in.discard(modlock.LockName)
	default:
		staged := path.Join(in.staging, modlock.LockName)
		if err := in.write(staged, modlock.Format(entries)); err != nil {
			return err
		}
		if s.lockText != nil {
			// Renaming this onto the lock undoes the change, should another store fail.
			if err := in.write(staged+".old", s.lockText); err != nil {
				return err
			}
		}
		in.renames = append(in.renames, rename{staged, modlock.LockName})
	}
	if len(in.renames) == 0 {
		return nil
	}
	return in.root.MkdirAll(in.staging, 0o777)
}

// discard plans to move a name into the staging directory, if it exists.
func (in *installation) discard(name string) {
	if _, err := in.root.Lstat(name); err == nil {
		in.renames = append(in.renames, rename{name, path.Join(in.staging, path.Base(name)+".discarded")})
	}
}

func (in *installation) write(name string, content []byte) error {
	if err := in.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	f, err := in.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Sync(), f.Close())
}

// finish removes the staging directory, after undoing the renames if asked to.
func (in *installation) finish(undo bool) error {
	defer in.root.Close()
	for ; undo && in.done > 0; in.done-- {
		r := in.renames[in.done-1]
		err := fs.ErrNotExist
		if r.to == modlock.LockName {
			err = in.root.Rename(r.from+".old", r.to)
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = in.root.Rename(r.to, r.from)
		}
		if err != nil {
			return fmt.Errorf("the previous files are in %s: %w", path.Join(in.root.Name(), in.staging), err)
		}
	}
	// A run that was killed leaves its staging directory too.
	present, _ := fs.ReadDir(in.root.FS(), modlock.ModulesDir)
	var errs []error
	for _, entry := range present {
		if name := path.Join(modlock.ModulesDir, entry.Name()); name == in.staging || !undo && strings.HasPrefix(entry.Name(), stagingPrefix) {
			errs = append(errs, in.root.RemoveAll(name))
		}
	}
	// These fail unless the directories are empty.
	if in.root.Remove(modlock.ModulesDir) == nil {
		_ = in.root.Remove(modlock.DataDir)
	}
	return errors.Join(errs...)
}
