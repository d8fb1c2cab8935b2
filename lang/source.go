package lang

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/policy"
)

// Extension ends the name of a policy file.
const Extension = ".sbx"

// Source supplies files, for example from disk or from a revision of a repository. Paths
// are absolute, and the error for a missing file is [fs.ErrNotExist].
type Source interface {
	// EvalSymlinks returns the path with every symbolic link followed.
	EvalSymlinks(path string) (string, error)
	// ReadFile reads a regular file. It may stop one byte past [MaxFileSize].
	ReadFile(path string) ([]byte, error)
}

type disk struct{}

func (disk) EvalSymlinks(path string) (string, error) { return filepath.EvalSymlinks(path) }

func (disk) ReadFile(path string) ([]byte, error) { return hcleval.ReadRegular(path) }

// readFirst reads the file that the caller named, and returns its real path.
func (l *loader) readFirst(path string) (resolved string, text []byte, err error) {
	defer func() {
		if err != nil {
			err = &fs.PathError{Op: "cannot read", Path: path, Err: withoutPath(err)}
		}
	}()
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", nil, err
	}
	if l.source == (disk{}) && hcleval.NamesPipe(abs) {
		l.dir = filepath.Dir(abs)
		text, err = hcleval.ReadAny(abs)
		return abs, text, errors.Join(err, checkSize(text))
	}
	if l.dir, err = l.source.EvalSymlinks(filepath.Dir(abs)); err != nil {
		return "", nil, err
	}
	if resolved, err = l.source.EvalSymlinks(abs); err != nil {
		return "", nil, err
	}
	// Diagnostics quote the source line, so a link to a private key must not be read as a
	// policy.
	if link := filepath.Join(l.dir, filepath.Base(abs)); link != resolved {
		if !strings.HasSuffix(resolved, Extension) {
			return "", nil, errors.New("it is a symbolic link to something other than a " + Extension + " file")
		}
		l.file.Files = append(l.file.Files, link)
	}
	text, err = l.read(resolved)
	return resolved, text, err
}

// locate returns the real path of a file that a document names. The file must be in the
// document's module, or else in its repository or, if there is none, in its directory.
func (l *loader) locate(from *document, ref, extension string) (string, error) {
	if !strings.HasSuffix(ref, extension) || filepath.IsAbs(ref) || strings.HasPrefix(ref, "~") {
		return "", fmt.Errorf("name a %s file relative to this one, as in \"./name%[1]s\"", extension)
	}
	if m, name, err := l.moduleAt(from.path); err != nil {
		return "", err
	} else if m != nil {
		return m.locate(filepath.Join(filepath.Dir(name), ref))
	}
	dir := filepath.Dir(from.path)
	root, isRepository := modlock.Root(dir)
	outside := errors.New("it is outside this file's directory")
	if isRepository {
		outside = errors.New("it is outside this file's repository")
	}
	path := filepath.Join(dir, ref)
	if !policy.Within(path, root) {
		return "", outside
	}
	resolved, err := l.source.EvalSymlinks(path)
	switch {
	case isVendored(path) || isVendored(resolved):
		return "", fmt.Errorf(`it is in %s, which sbxc get rewrites; name a parent there as "git::URL//FILE%s?ref=REF"`, modlock.ModulesDir, Extension)
	case err != nil:
		return "", withoutPath(err)
	case !policy.Within(resolved, root):
		return "", outside
	case !strings.HasSuffix(resolved, extension):
		return "", fmt.Errorf("it is a symbolic link to something other than a %s file", extension)
	}
	if path != resolved && !slices.Contains(l.file.Files, path) {
		l.file.Files = append(l.file.Files, path)
	}
	return resolved, nil
}

func isVendored(path string) bool {
	_, _, _, ok := modlock.Split(path)
	return ok
}

// read reads a policy or a schema, and verifies it if it is in a module.
func (l *loader) read(resolved string) (text []byte, err error) {
	m, name, err := l.moduleAt(resolved)
	if err != nil {
		return nil, err
	} else if m != nil {
		text, err = l.readVerified(m, name)
	} else {
		text, err = l.readFile(resolved)
	}
	if err != nil {
		return nil, err
	}
	if l.budget.read += len(text); l.budget.read > maxTotalSize {
		return nil, fmt.Errorf("the files of one policy are limited to %d MiB together", maxTotalSize>>20)
	}
	return text, checkSize(text)
}

// readFile reads a file from the source, and records that it was read.
func (l *loader) readFile(resolved string) ([]byte, error) {
	text, err := l.source.ReadFile(resolved)
	if err != nil {
		return nil, withoutPath(err)
	}
	if !slices.Contains(l.file.Files, resolved) {
		l.file.Files = append(l.file.Files, resolved)
	}
	return text, nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
