package policyref

import (
	"errors"
	"fmt"

	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// LoadFiles loads all that PATH... arguments name, and reports the errors of every
// file together. For file.sbx:NAME the file holds only that policy. Each --var must
// be declared by some file.
func LoadFiles(args []string, vars *Variables) ([]*lang.File, error) {
	refs, err := sbxfile.Find(args)
	if err != nil {
		return nil, err
	}
	options, err := vars.Options()
	if err != nil {
		return nil, err
	}
	options.IgnoreUndeclared = len(refs) > 1
	files, failures := sbxfile.LoadAll(refs, options)
	var errs []error
	for _, failure := range failures {
		if !failure.Template {
			errs = append(errs, failure.Err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if names := vars.CheckNames(options, files...); len(names) > 0 {
		return nil, fmt.Errorf("--var names %q, which none of the files declares", names[0])
	}
	return files, nil
}
