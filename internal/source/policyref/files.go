package policyref

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// LoadFiles loads all that PATH... arguments name, and reports the errors of every
// file together. For file.sbx:NAME the file holds only that policy. Each --var must
// be declared by some file.
func LoadFiles(args []string, vars map[string]string) ([]*lang.File, error) {
	refs, err := sbxfile.Find(args)
	if err != nil {
		return nil, err
	}
	files, err := sbxfile.LoadAll(refs, lang.Options{Vars: vars, IgnoreUndeclared: len(refs) > 1})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if !slices.ContainsFunc(files, func(f *lang.File) bool {
			return slices.ContainsFunc(f.Policies[0].Variables, func(v policy.Variable) bool { return v.Name == name })
		}) {
			return nil, fmt.Errorf("--var names %q, which none of the files declares", name)
		}
	}
	return files, nil
}
