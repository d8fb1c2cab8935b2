package lang

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/modlock"
)

// module is the vendored copy of another repository, with checksums that match the lock. Whether
// a file belongs to one follows from its real path alone, so no way of naming it avoids the check.
type module struct {
	modlock.Entry
	// root is the directory of the lock, and dir that of the copy.
	root, dir string
	sums      modlock.Sums
}

// locateAddress returns the real path of the file that a git:: address names.
func (l *loader) locateAddress(from *document, address modlock.Address) (string, error) {
	owner, _, err := l.moduleAt(from.path)
	if err != nil {
		return "", err
	}
	var root string
	switch {
	case owner != nil:
		if root, err = owner.root, owner.CheckParent(address.Source); err != nil {
			return "", err
		}
	case hcleval.NamesPipe(from.path):
		return "", fmt.Errorf("a policy from a pipe has no %s; save it to a file, and run sbxc get on that", modlock.LockName)
	default:
		root, _ = modlock.Root(filepath.Dir(from.path))
		l.recordPossibleLocks(filepath.Dir(from.path))
	}
	var entry modlock.Entry
	if resolver, ok := l.source.(modlock.Resolver); ok {
		entry, err = resolver.Resolve(root, address)
	} else {
		entry, err = l.lockedEntry(root, address.DirectoryName())
	}
	if err != nil {
		return "", err
	}
	m, err := l.openModule(root, entry)
	if err != nil {
		return "", err
	}
	return m.locate(address.File)
}

// recordPossibleLocks adds every place where a directory's lock could be to the files that a run protects.
// A workload that creates or deletes a .git moves the top of the repository, and must not put a lock of its own there.
func (l *loader) recordPossibleLocks(dir string) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if lock := filepath.Join(dir, modlock.LockName); !slices.Contains(l.file.Files, lock) {
			l.file.Files = append(l.file.Files, lock)
		}
	}
}

// pickAddressed finds the policy that an address names. Its advice is an address too, since a
// path into the copy is refused.
func (d *document) pickAddressed(address modlock.Address) (*block, error) {
	if address.Policy != "" || len(d.blocks) < 2 {
		return d.pick(address.Policy)
	}
	names := make([]string, len(d.blocks))
	for i, b := range d.blocks {
		names[i] = b.own.Name
	}
	return nil, fmt.Errorf("the file contains several policies (%s); name one, as in \"%s%s//%s:%s?ref=%s\"",
		hcleval.ShortList(names), modlock.Prefix, address.URL, address.File, names[0], address.Ref)
}

// locate returns the path of a file, given its path from the top of the module.
func (m *module) locate(name string) (string, error) {
	switch name = path.Clean(name); {
	case !fs.ValidPath(name):
		return "", errors.New("it is outside this file's module")
	case !m.sums.Has(name):
		return "", m.MissingFileError(name)
	}
	return filepath.Join(m.dir, name), nil
}

// moduleAt returns the module that a real path lies in, or nil, and the path within it.
func (l *loader) moduleAt(resolved string) (*module, string, error) {
	root, directory, name, ok := modlock.Split(resolved)
	if !ok {
		return nil, "", nil
	} else if m := l.modules[filepath.Join(root, modlock.ModulesDir, directory)]; m != nil {
		return m, name, nil
	}
	entry, err := l.lockedEntry(root, directory)
	if err != nil {
		return nil, "", err
	}
	m, err := l.openModule(root, entry)
	return m, name, err
}

func (l *loader) openModule(root string, entry modlock.Entry) (*module, error) {
	dir := filepath.Join(root, modlock.ModulesDir, entry.Directory)
	if m := l.modules[dir]; m != nil {
		return m, nil
	}
	m := &module{Entry: entry, root: root, dir: dir}
	text, err := l.readInCopy(m, modlock.SumsName)
	if err != nil {
		return nil, err
	}
	var ok bool
	if m.sums, ok = modlock.ReadSums(text, entry.Digest); !ok {
		return nil, l.damaged(m, modlock.SumsName, "does not have the digest in "+modlock.LockName)
	}
	if l.modules == nil {
		l.modules = map[string]*module{}
	}
	l.modules[dir] = m
	return m, nil
}

// readVerified reads a file of a module, and checks it against the module's checksums.
func (l *loader) readVerified(m *module, name string) ([]byte, error) {
	text, err := l.readInCopy(m, name)
	if err == nil && !m.sums.Matches(name, text) {
		return nil, l.damaged(m, name, "is not as "+modlock.LockName+" records it")
	}
	return text, err
}

func (l *loader) readInCopy(m *module, name string) ([]byte, error) {
	text, isLink, err := l.readUnlinked(filepath.Join(m.dir, name))
	if !isLink && err == nil {
		return text, nil
	}
	for _, above := range []string{modlock.DataDir, modlock.ModulesDir} {
		dir := filepath.Join(m.root, above)
		if resolved, err := l.source.EvalSymlinks(dir); err == nil && resolved != dir {
			return nil, l.withGetPath(modlock.LinkError(dir), m.root)
		}
	}
	switch {
	case isLink:
		return nil, l.damaged(m, name, "is behind a symbolic link")
	case errors.Is(err, fs.ErrNotExist):
		return nil, l.damaged(m, name, "is missing")
	}
	return nil, l.damaged(m, name, fmt.Sprintf("cannot be read (%v)", err))
}

func (l *loader) damaged(m *module, name, problem string) error {
	return l.withGetPath(fmt.Errorf("%s %s; to restore the copy, run sbxc get", path.Join(modlock.ModulesDir, m.Directory, name), problem), m.root)
}

// readUnlinked reads a file only if its path contains no link.
func (l *loader) readUnlinked(path string) (text []byte, isLink bool, err error) {
	resolved, err := l.source.EvalSymlinks(path)
	if err != nil || resolved != path {
		return nil, err == nil, withoutPath(err)
	}
	text, err = l.readFile(path)
	return text, false, err
}

// lockedEntry returns the lock's entry for the directory of a copy.
func (l *loader) lockedEntry(root, directory string) (modlock.Entry, error) {
	lock := filepath.Join(root, modlock.LockName)
	var entries []modlock.Entry
	switch text, isLink, err := l.readUnlinked(lock); {
	case isLink:
		return modlock.Entry{}, l.withGetPath(modlock.LinkError(lock), root)
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return modlock.Entry{}, fmt.Errorf("cannot read %s: %w", lock, err)
	default:
		if entries, err = parseLock(text); err != nil {
			return modlock.Entry{}, l.withGetPath(err, root)
		}
	}
	i := slices.IndexFunc(entries, func(e modlock.Entry) bool { return e.Directory == directory })
	if i < 0 {
		return modlock.Entry{}, l.withGetPath(fmt.Errorf("its module is not in %s; run sbxc get", modlock.LockName), root)
	}
	return entries[i], nil
}

// withGetPath completes an error that ends with "run sbxc get", so that the command works in the
// caller's directory.
func (l *loader) withGetPath(err error, root string) error {
	arg := l.file.Path
	// For a file in a submodule, or one that is itself in a copy, the lock's directory has to be named.
	if own, _ := modlock.Root(l.dir); own != root || strings.Contains(l.dir+"/", "/"+modlock.ModulesDir+"/") {
		arg = root
	} else if strings.HasPrefix(arg, "-") {
		arg = "./" + arg
	}
	if strings.ContainsAny(arg, " \t\n\"'`$&|;<>()[]{}*?!#~\\") {
		arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	for _, doc := range l.documents {
		if len(doc.variables) > 0 {
			return fmt.Errorf("%w %s, with the same variables if they change the address", err, arg)
		}
	}
	return fmt.Errorf("%w %s", err, arg)
}

type parsedLock struct {
	text    []byte
	entries []modlock.Entry
}

// recentLocks saves parsing one lock again for each policy of a repository. There are two places,
// for the working tree and a base revision. The key is the text, so an entry cannot be stale.
var recentLocks [2]atomic.Pointer[parsedLock]

func parseLock(text []byte) ([]modlock.Entry, error) {
	for i := range recentLocks {
		if lock := recentLocks[i].Load(); lock != nil && bytes.Equal(lock.text, text) {
			return lock.entries, nil
		}
	}
	entries, err := modlock.Parse(text)
	if err == nil {
		recentLocks[1].Store(recentLocks[0].Swap(&parsedLock{bytes.Clone(text), entries}))
	}
	return entries, err
}
