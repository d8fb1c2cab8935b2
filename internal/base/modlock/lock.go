// Package modlock defines how parents from other repositories are named and stored: the git::
// address, the lock file, and the checksums of a vendored copy.
//
// A module is one repository at one ref.
package modlock

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// LockName is the lock file, at the top of a repository.
	LockName = "sbxc.lock"
	// DataDir is the directory beside the lock that searches for policies skip.
	DataDir = ".sbx"
	// ModulesDir contains one directory for each module.
	ModulesDir = DataDir + "/modules"

	// MaxModules limits the entries of a lock.
	MaxModules = 256

	maxLockSize = 1 << 20
	versionLine = "version 1"
)

// Entry is one locked module.
type Entry struct {
	Source
	// Commit is the full name of the commit that was copied.
	Commit string
	// Digest is that of the copy's [Sums].
	Digest string
	// Directory is the copy's name in [ModulesDir].
	Directory string
}

var (
	commitPattern = lazyPattern(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	digestPattern = lazyPattern(`^sha256:[0-9a-f]{64}$`)
)

// IsCommit reports whether text is the full name of a git object.
func IsCommit(text string) bool { return commitPattern().MatchString(text) }

// Parse returns the entries of a lock, sorted by URL and ref. Two locks have the same meaning
// if their entries are equal. Every error ends with "run sbxc get", to which a caller may add a path.
func Parse(text []byte) ([]Entry, error) {
	const replace = "restore it from version control, or delete it and run sbxc get"
	if len(text) > maxLockSize {
		return nil, fmt.Errorf("%s is limited to %d MiB; %s", LockName, maxLockSize>>20, replace)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, fmt.Errorf("%s is not text; %s", LockName, replace)
	}
	var entries []Entry
	lineOf, versioned := map[string]int{}, false
	for i, line := range strings.Split(lineEnds.Replace(string(bytes.TrimLeft(text, "\ufeff"))), "\n") {
		switch fields := strings.Fields(line); {
		case len(fields) == 0 || fields[0][0] == '#':
		case strings.HasPrefix(line, "<<<<<<<"):
			return nil, fmt.Errorf("%s:%d: a merge conflict is unresolved; delete its markers, keep one line for each URL and ref, and run sbxc get", LockName, i+1)
		case strings.Join(fields, " ") == versionLine:
			versioned = true
		case fields[0] == "version":
			return nil, fmt.Errorf("%s:%d: this sbxc reads only %s; upgrade sbxc, or delete the file and run sbxc get", LockName, i+1, versionLine)
		default:
			entry, err := parseEntry(fields)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w; delete the line and run sbxc get", LockName, i+1, err)
			}
			if first := lineOf[entry.Directory]; first == 0 {
				lineOf[entry.Directory], entries = i+1, append(entries, entry)
			} else if !slices.Contains(entries, entry) {
				return nil, fmt.Errorf("%s:%d: line %d locks %s differently; delete one of the two and run sbxc get", LockName, i+1, first, entry.Source)
			}
			if len(entries) > MaxModules {
				return nil, fmt.Errorf("%s is limited to %d modules; %s", LockName, MaxModules, replace)
			}
		}
	}
	if !versioned {
		return nil, fmt.Errorf("%s lacks the line %q; %s", LockName, versionLine, replace)
	}
	slices.SortFunc(entries, compare)
	return entries, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parseEntry(fields []string) (Entry, error) {
	if len(fields) != 5 || fields[0] != "module" || !IsCommit(fields[3]) || !digestPattern().MatchString(fields[4]) {
		return Entry{}, errors.New(`the line is not of the form "module URL REF COMMIT DIGEST"`)
	}
	source := Source{URL: fields[1], Ref: fields[2]}
	if checkURL(source.URL) != nil || checkRef(source.Ref) != nil {
		return Entry{}, errors.New("the URL or the ref is not one that a policy can name")
	}
	if IsCommit(source.Ref) && source.Ref != fields[3] {
		return Entry{}, errors.New("the ref names another commit than the locked one")
	}
	return Entry{Source: source, Commit: fields[3], Digest: fields[4], Directory: source.DirectoryName()}, nil
}

func compare(a, b Entry) int { return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.Ref, b.Ref)) }

// Format returns the text of a lock. An empty line separates the entries, because git cannot
// merge changes to adjacent lines.
func Format(entries []Entry) []byte {
	text := fmt.Appendf(nil, "# Written by sbxc get. Commit it together with %s.\n%s\n", ModulesDir, versionLine)
	for _, e := range slices.SortedFunc(slices.Values(entries), compare) {
		text = fmt.Appendf(text, "\nmodule %s %s %s %s\n", e.URL, e.Ref, e.Commit, e.Digest)
	}
	return text
}

// Root returns the directory of the lock for the files in dir, which is a real path: the top of
// the git repository that contains it, or else dir itself.
func Root(dir string) (root string, isRepository bool) {
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top, true
		}
	}
	return dir, false
}

// Split divides an absolute path in a module's copy into the directory of the lock, the
// copy's name, and the file's path in the module. For any other path, ok is false.
func Split(path string) (root, directory, file string, ok bool) {
	root, rest, ok := strings.Cut(path, "/"+ModulesDir+"/")
	if !ok {
		return "", "", "", false
	}
	directory, file, ok = strings.Cut(rest, "/")
	return cmp.Or(root, "/"), directory, file, ok
}

// LinkError returns the error for a symbolic link in place of the lock or of a directory
// that contains the copies.
func LinkError(path string) error {
	return fmt.Errorf("%s must not be a symbolic link; delete the link and run sbxc get", path)
}

// Resolver is implemented by the lang.Source of sbxc get, which answers in place of the lock
// and so learns which modules a policy uses.
type Resolver interface {
	// Resolve returns the entry for an address. root is the directory of the lock.
	Resolve(root string, address Address) (Entry, error)
}
