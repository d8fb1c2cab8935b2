package gate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/internal/check/config"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// environment is one set of values under which the policies are checked.
type environment struct {
	// name is empty if the configuration has no environments.
	name string
	// now and before are the options for the working tree and for the base. They differ if a variable file has changed.
	now, before lang.Options
	// defaults marks the extra pass without any of the configuration's values. A run reads no configuration, so
	// the defaults matter even if every environment overrides them. The pass leaves out the files that need a value.
	defaults bool
	// superseded means that the change gives the environment other values, which have a pass of their own.
	superseded bool
}

func (r *run) readConfig() (err error) {
	r.proposed, err = r.loadConfig(sbxfile.ReadSettings)
	if r.config = r.proposed; r.revision == nil || r.Config != "" && !r.inRepository(r.Config) {
		return err
	}
	proposedErr := err
	switch r.config, err = r.loadConfig(r.revision.ReadFile); {
	case errors.Is(err, fs.ErrNotExist) && errors.Is(proposedErr, fs.ErrNotExist):
		return proposedErr
	case errors.Is(err, fs.ErrNotExist):
		r.config = config.Default()
	case err != nil:
		// The error is not wrapped, because its line numbers do not refer to the file on the disk.
		return fmt.Errorf("the configuration does not load at revision %s: %s; %s", r.Base, err.Error(), repairAdvice)
	}
	if errors.Is(proposedErr, fs.ErrNotExist) {
		r.proposed = config.Default()
	} else if proposedErr != nil {
		r.fail(cmp.Or(r.Config, config.FileName), proposedErr)
	}
	return nil
}

const repairAdvice = "a change that repairs it cannot be compared, so check that one without --base"

func (r *run) loadConfig(read config.Reader) (*config.Config, error) {
	if r.Config != "" {
		return config.Load(read, r.Config)
	}
	return config.Find(read, cmp.Or(r.Dir, "."))
}

func (r *run) inRepository(path string) bool {
	_, inside := r.revision.Relative(path)
	return inside
}

func (r *run) listEnvironments() error {
	var now, before lang.Values
	for _, path := range r.VarFiles {
		values, err := policyref.ReadVarFile(path)
		if err != nil {
			return err
		}
		now = now.With(values)
		if values, err = r.earlierValues(path, values); err != nil {
			return err
		}
		before = before.With(values)
	}
	r.fileValues = now
	add := func(name string, values lang.Values) *environment {
		env := &environment{
			name:   name,
			now:    lang.Options{Vars: r.Vars, Values: values.With(now), IgnoreUndeclared: true, Source: r.Source},
			before: lang.Options{Vars: r.Vars, Values: values.With(before)},
		}
		r.environments = append(r.environments, env)
		return env
	}
	for _, env := range r.config.Environments {
		add(env.Name, env.Vars)
	}
	if len(r.environments) == 0 {
		add("", lang.Values{})
	} else {
		add(config.Defaults, lang.Values{}).defaults = true
	}
	// More environments can only find more, so those of the change apply at once.
	for _, env := range r.config.Lacks(r.proposed) {
		name := env.Name
		for _, earlier := range r.environments {
			switch earlier.name {
			case "":
				earlier.name, earlier.superseded = config.Defaults, true
			case env.Name:
				name, earlier.superseded = env.Name+" as changed", true
			}
		}
		add(name, env.Vars)
	}
	return nil
}

// earlierValues returns a variable file's values in the base. A file that git does not track, such as
// one that the CI job writes, counts as a flag does: it is the same on both sides.
func (r *run) earlierValues(path string, current lang.Values) (lang.Values, error) {
	if r.revision == nil || !r.inRepository(path) {
		return current, nil
	}
	text, err := r.revision.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		name, _ := r.revision.Relative(path)
		if !r.revision.Tracks(name) {
			return current, nil
		}
		moved := r.revision.Vanished(func(other string) bool { return filepath.Base(other) == filepath.Base(name) })
		if len(moved) != 1 {
			return lang.Values{}, nil
		}
		text, err = r.revision.ReadFile(filepath.Join(r.revision.Root(), moved[0]))
	}
	if err == nil {
		current, err = lang.ParseValues(path, text)
	}
	if err != nil {
		return current, fmt.Errorf("%s does not load at revision %s:\n%s", filepath.Clean(path), r.Base, err.Error())
	}
	return current, nil
}

// checkVariableNames refuses a --var that no file declares, and warns of such a name in a variable file.
// An environment serves the whole repository, so its names are not checked against a part of it.
func (r *run) checkVariableNames() error {
	if r.Partial || len(r.out.Errors) > 0 || len(r.refs) == 0 {
		return nil
	}
	declared := slices.Sorted(maps.Keys(r.declared))
	for _, name := range slices.Sorted(maps.Keys(r.Vars)) {
		if !r.declared[name] {
			return fmt.Errorf("--var names %q, which none of the files declares%s", name, hcleval.Hint(name, declared))
		}
	}
	warnings := varset.Undeclared(varset.Set(r.fileValues), declared)
	if r.searchesBeside(r.config.Path) {
		for _, env := range r.config.Environments {
			warnings = append(warnings, varset.Undeclared(varset.Set(env.Vars), declared)...)
		}
	}
	for _, warning := range warnings {
		r.warn(warning)
	}
	return nil
}

// searchesBeside reports whether an argument is the directory of a file.
func (r *run) searchesBeside(file string) bool {
	return slices.ContainsFunc(r.Paths, func(arg string) bool { return samePath(arg, filepath.Dir(file)) })
}

func samePath(a, b string) bool {
	x, errX := filepath.Abs(a)
	y, errY := filepath.Abs(b)
	return errX == nil && errY == nil && x == y
}
