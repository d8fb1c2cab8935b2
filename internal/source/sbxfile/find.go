// Package sbxfile finds, loads and rewrites the policy files that a command line names.
package sbxfile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Find replaces each directory by the *.sbx files beneath it, in order of name, and
// drops repeats. It skips .git, .sbx and node_modules, which do not contain the project's own policies.
// A directory with no policy is an error.
func Find(args []string) ([]string, error) {
	var refs []string
	seen := map[string]bool{}
	for _, arg := range args {
		found := []string{arg}
		if info, err := os.Stat(arg); err == nil && info.IsDir() {
			if found, err = search(arg); err != nil {
				return nil, err
			}
		}
		for _, ref := range found {
			if key := filepath.Clean(ref); !seen[key] {
				seen[key], refs = true, append(refs, ref)
			}
		}
	}
	return refs, nil
}

// LoadAll loads files on every core, and joins their errors in the order given.
// For file.sbx:NAME the result contains only that policy.
func LoadAll(refs []string, opts lang.Options) ([]*lang.File, error) {
	files, errs := make([]*lang.File, len(refs)), make([]error, len(refs))
	workers := runtime.GOMAXPROCS(0)
	var group sync.WaitGroup
	for first := range workers {
		group.Go(func() {
			for i := first; i < len(refs); i += workers {
				files[i], errs[i] = load(refs[i], opts)
			}
		})
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return files, nil
}

func load(ref string, opts lang.Options) (*lang.File, error) {
	path, name := lang.SplitRef(ref)
	file, err := lang.Load(path, opts)
	if err != nil || name == "" {
		return file, err
	}
	p, err := file.Policy(name)
	file.Policies = []*policy.Policy{p}
	return file, err
}
