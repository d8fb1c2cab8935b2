// Package sbxfile finds, loads and rewrites the policy files that a command line names.
package sbxfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Find replaces each folder by the *.sbx files beneath it, in order of name, and
// drops repeats. It skips .git and node_modules, which hold nobody's own policies.
// A folder with no policy is an error.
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

func search(folder string) ([]string, error) {
	var found []string
	// The final slash follows a link to the folder.
	err := filepath.WalkDir(strings.TrimSuffix(folder, "/")+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !strings.HasSuffix(path, "/") && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return filepath.SkipDir
		case !entry.IsDir() && strings.HasSuffix(path, lang.Extension):
			found = append(found, path)
		}
		return nil
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%s holds no %s file; sbxc init writes one", folder, lang.Extension)
	}
	return found, err
}

// LoadAll loads files on every core, and joins their errors in the order given.
// For file.sbx:NAME the file holds only that policy.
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
