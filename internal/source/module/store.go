package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
)

// vendored is a module's copy, in memory.
type vendored struct {
	modlock.Entry
	// files includes the checksums.
	files map[string][]byte
	// installed means that the directory contains these files and no others.
	installed bool
}

// store is one lock with its copies, and what they are to become.
type store struct {
	// root is the real path of the lock's directory.
	root string
	// claim is the open root, on which a writable store holds a lock. It is nil if the store is only read.
	claim    *os.File
	lockText []byte
	// locked, modules, failures and used are keyed by a module's directory name.
	locked   map[string]modlock.Entry
	modules  map[string]*vendored
	failures map[string]error
	used     map[string]bool
	// mayUse names a file that may use a module, for each module that is kept for that reason.
	mayUse map[string]string
}

func openStore(root string, writable bool) (_ *store, err error) {
	s := &store{
		root: root, locked: map[string]modlock.Entry{}, modules: map[string]*vendored{},
		failures: map[string]error{}, used: map[string]bool{}, mayUse: map[string]string{},
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if writable {
		if s.claim, err = os.Open(root); err != nil {
			return nil, err
		}
		// Any other error comes from a file system that has no locks.
		if errors.Is(syscall.Flock(int(s.claim.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("another sbxc get is at work in %s; try again when it has ended", root)
		}
	}
	for _, name := range []string{modlock.LockName, modlock.DataDir, modlock.ModulesDir} {
		path := filepath.Join(root, name)
		switch info, err := os.Lstat(path); {
		case err != nil:
		case info.Mode().Type() == fs.ModeSymlink:
			return nil, modlock.LinkError(path)
		case name == modlock.LockName && !info.Mode().IsRegular(), name != modlock.LockName && !info.IsDir():
			return nil, fmt.Errorf("%s is in the way; move it elsewhere and run sbxc get", path)
		}
	}
	if s.lockText, err = readRegular(filepath.Join(root, modlock.LockName)); errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	entries, err := modlock.Parse(s.lockText)
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", root, err)
	}
	for _, entry := range entries {
		s.locked[entry.Directory] = entry
	}
	return s, nil
}

func (s *store) close() {
	if s.claim != nil {
		s.claim.Close()
	}
}

func (s *store) path(directory, file string) string {
	return filepath.Join(s.root, modlock.ModulesDir, directory, file)
}

// obtain returns a module from its copy if that is intact, and otherwise from its repository.
func (s *store) obtain(ctx context.Context, source modlock.Source, update bool) (*vendored, error) {
	directory := source.DirectoryName()
	if s.modules[directory] == nil && s.failures[directory] == nil {
		if m, err := s.fetch(ctx, source, update); err != nil {
			s.failures[directory] = fmt.Errorf("cannot get %s: %w", source, err)
		} else {
			s.modules[directory] = m
		}
	}
	return s.modules[directory], s.failures[directory]
}

func (s *store) fetch(ctx context.Context, source modlock.Source, update bool) (*vendored, error) {
	entry, isLocked := s.locked[source.DirectoryName()]
	existing := s.readCopy(source.DirectoryName())
	switch {
	case existing != nil && !update:
		return existing, nil
	case len(s.modules)+len(s.failures) >= modlock.MaxModules:
		return nil, errTooManyModules
	case update || !isLocked:
		m, err := download(ctx, source, "")
		if err == nil && existing != nil && m.Digest == existing.Digest {
			m.installed = existing.installed
		}
		return m, err
	}
	const move = "run sbxc get --update to lock what the ref names now"
	m, err := download(ctx, source, entry.Commit)
	if errors.Is(err, errNoCommit) {
		return nil, fmt.Errorf("the repository no longer has the locked commit %s; %s", entry.Commit, move)
	} else if err == nil && m.Digest != entry.Digest {
		return nil, fmt.Errorf("the files of commit %s do not have the digest in %s; %s", entry.Commit, modlock.LockName, move)
	}
	return m, err
}

var errTooManyModules = fmt.Errorf("a repository is limited to %d modules; let its policies share fewer refs", modlock.MaxModules)

// existing returns a module without fetching it, or nil.
func (s *store) existing(directory string) *vendored {
	if s.modules[directory] == nil {
		if m := s.readCopy(directory); m != nil {
			// It belongs to a policy that was not named, so it is left as it is.
			m.installed, s.modules[directory] = true, m
		}
	}
	return s.modules[directory]
}

// readCopy returns nil unless the module is locked, and its copy has every file unchanged.
func (s *store) readCopy(directory string) *vendored {
	entry, isLocked := s.locked[directory]
	if !isLocked {
		return nil
	}
	present, others := map[string]bool{}, 0
	top := s.path(directory, "")
	// WalkDir follows no link, not even one at the top.
	err := filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			present[path] = true
		} else if err == nil && !d.IsDir() {
			others++
		}
		return err
	})
	if err != nil || !present[s.path(directory, modlock.SumsName)] {
		return nil
	}
	text, err := readRegular(s.path(directory, modlock.SumsName))
	sums, ok := modlock.ReadSums(text, entry.Digest)
	if err != nil || !ok {
		return nil
	}
	m, total := &vendored{Entry: entry, files: map[string][]byte{modlock.SumsName: sums}}, 0
	for name := range sums.Names() {
		if !isCopied(name) || !present[s.path(directory, name)] {
			return nil
		}
		content, err := readRegular(s.path(directory, name))
		// CRLF can double a file's size.
		if total += len(content); err != nil || total > 2*maxModuleSize || !sums.Matches(name, content) {
			return nil
		}
		m.files[name] = content
	}
	m.installed = others == 0 && len(present) == len(m.files)
	return m
}

// known returns the modules that are locked or fetched, in order of directory name.
func (s *store) known() []modlock.Entry {
	all := maps.Clone(s.locked)
	for directory, m := range s.modules {
		all[directory] = m.Entry
	}
	return slices.SortedFunc(maps.Values(all), func(a, b modlock.Entry) int { return cmp.Compare(a.Directory, b.Directory) })
}

// entries returns what the lock is to contain.
func (s *store) entries() []modlock.Entry {
	return slices.DeleteFunc(s.known(), func(e modlock.Entry) bool { return !s.keeps(e.Directory) })
}

func (s *store) keeps(directory string) bool { return s.used[directory] || s.mayUse[directory] != "" }

// unused returns the modules, locked or only present, that no policy is known to use so far.
func (s *store) unused() []string {
	names := slices.Collect(maps.Keys(s.locked))
	present, _ := os.ReadDir(s.path("", ""))
	for _, entry := range present {
		if modlock.IsDirectoryName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), s.keeps)
}

// readRegular refuses what could block, such as a FIFO, or never end, such as a device.
func readRegular(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular() && info.Size() <= lang.MaxFileSize:
		return os.ReadFile(path)
	}
	return nil, &fs.PathError{Op: "cannot read", Path: path, Err: fmt.Errorf("it is not a regular file of at most %d MiB", lang.MaxFileSize>>20)}
}
