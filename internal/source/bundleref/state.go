package bundleref

import (
	"os"
	"path/filepath"

	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/internal/base/statestore"
	"github.com/sbxc/sbxc/policy"
)

// StateFile returns the path that the policy's state is private to. It is "" for a policy that keeps
// no state, or that has no lasting path.
func (s *Source) StateFile() string {
	if !statestore.Uses(s.Policy) || len(s.Files) == 0 {
		return ""
	} else if s.Bundle == nil {
		return lastingPath(s.Files[0])
	} else if dir, err := statedir.Find(os.Getenv); err == nil {
		return statestore.Store(dir).SourceOf(lastingPath(s.Ref), s.Policy)
	}
	return ""
}

// ShareStateWith lets a bundle that was just compiled from the source use the source's state.
func (s *Source) ShareStateWith(bundleDir string) error {
	file := s.StateFile()
	if file == "" {
		return nil
	}
	dir, err := statedir.Find(os.Getenv)
	if err != nil {
		return err
	}
	return statestore.Store(dir).NoteCompiled(lastingPath(bundleDir), file)
}

// lastingPath follows the links in a path, but not in its last name: tools that deploy a file as a link give
// each version a new target. It returns "" for a descriptor's path, as from a shell's <(...).
func lastingPath(name string) string {
	abs, err := filepath.Abs(name)
	if err != nil {
		return ""
	}
	dir := filepath.Dir(abs)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	if dir == "/dev" || policy.Within(dir, "/proc") {
		return ""
	}
	return filepath.Join(dir, filepath.Base(abs))
}
