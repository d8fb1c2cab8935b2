// Package sbxfile finds, loads and rewrites the policy files that a command line names.
package sbxfile

import (
	"os"
	"path/filepath"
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
