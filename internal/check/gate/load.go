package gate

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/boundary"
	"github.com/sbxc/sbxc/internal/check/compare"
	"github.com/sbxc/sbxc/internal/check/config"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
)

// member is one policy under one environment.
type member struct {
	lint.Subject
	env *environment
	// file is nil for a bundle.
	file *lang.File

	// The other fields are set only with a base.
	self        block
	ancestors   []block
	renamedFrom *PolicyRef
}

// path returns the policy file or the bundle's directory.
func (m *member) path() string {
	if m.Compiled {
		return path.Dir(m.File)
	}
	return m.File
}

// DisplayPath returns a path as an outcome names it.
func DisplayPath(name string) string { return path.Clean(filepath.ToSlash(name)) }

// findPolicies searches the directories, and loads the bundles.
func (r *run) findPolicies() error {
	var named []string
	for _, arg := range r.Paths {
		if bundle.Is(arg) {
			r.addBundle(arg)
			continue
		}
		found, err := sbxfile.Find([]string{arg})
		switch {
		case r.wasDeleted(arg, err):
		case err != nil:
			return err
		case len(found) > 1:
			// A boundary is broad on purpose. A change to the configuration's is reported as a change of that.
			named = append(named, slices.DeleteFunc(found, r.isConfiguredBoundary)...)
		default:
			named = append(named, found...)
		}
	}
	if len(named) == 0 && len(r.bundles) > 0 && len(r.Vars)+len(r.VarFiles) > 0 {
		_, err := policyref.LoadBundle(r.bundles[0].path(), &policyref.Variables{Texts: r.Vars, Files: r.VarFiles})
		return err
	}
	var err error
	r.refs, err = sbxfile.Find(named)
	return err
}

// wasDeleted reports whether an argument names no policy only because the change has deleted them all.
func (r *run) wasDeleted(arg string, searchErr error) bool {
	if _, err := os.Lstat(arg); r.revision == nil || !errors.Is(err, fs.ErrNotExist) && !errors.Is(searchErr, sbxfile.ErrNoPolicy) {
		return false
	}
	dir, inside := r.revision.Relative(arg)
	files, _ := r.revision.List(sbxfile.Skips)
	return inside && slices.ContainsFunc(files, func(file string) bool { return isBeneath(file, dir) })
}

// isConfiguredBoundary also accepts the boundary that a change names, unless that file was a policy in the base.
func (r *run) isConfiguredBoundary(file string) bool {
	names := func(c *config.Config) bool {
		boundaryFile, _ := lang.SplitRef(c.Boundary)
		return boundaryFile != "" && samePath(file, boundaryFile)
	}
	if !names(r.config) {
		if r.proposed == nil || !names(r.proposed) {
			return false
		} else if _, err := r.revision.ReadFile(file); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	outline := sbxfile.ReadOutline(file)
	return outline != nil && len(outline.Policies) == 1
}

func (r *run) addBundle(dir string) {
	manifest := path.Join(filepath.ToSlash(dir), "manifest.json")
	source, err := policyref.LoadBundle(dir, nil)
	if err != nil {
		r.fail(manifest, err)
		return
	}
	subject := lint.Subject{
		Policy: source.Policy, File: manifest, Boundary: r.boundary,
		Compiled: true, Drifted: compare.WarnOfDrift(r.Warnings, dir, source.Bundle),
	}
	subject.DriftWithinBoundary = r.boundary != nil && len(subject.Drifted) > 0 && boundary.CheckArtifacts(source.Bundle, r.boundary) == nil
	r.bundles = append(r.bundles, member{Subject: subject})
}

// load loads the policy files under an environment. The bundles follow them.
func (r *run) load(env *environment) (members []*member) {
	files, failures := sbxfile.LoadAll(r.refs, env.now)
	for _, failure := range failures {
		switch _, seen := r.templates[DisplayPath(failure.Path)]; {
		case failure.Template:
			if !seen {
				r.templates[DisplayPath(failure.Path)] = true
			}
		case !env.defaults && (!env.superseded || !lacksValue(failure.Path, env)):
			r.fail(failure.Path, failure.Err)
		}
	}
	for _, file := range files {
		name := DisplayPath(file.Path)
		r.templates[name] = false
		for _, p := range file.Policies {
			members = append(members, &member{Subject: lint.Subject{Policy: p, File: name, Boundary: r.boundary}, env: env, file: file})
		}
		for source, text := range file.Sources {
			r.out.Sources[path.Join(path.Dir(name), source)] = text
		}
		for _, variable := range policyref.Declared(file) {
			r.declared[variable] = true
		}
	}
	for _, m := range r.bundles {
		m.env = env
		members = append(members, &m)
	}
	return members
}

func lacksValue(file string, env *environment) bool {
	outline := sbxfile.ReadOutline(file)
	return outline != nil && outline.LacksValue(env.now)
}

func (r *run) templateFiles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.templates)), func(file string) bool { return !r.templates[file] })
}

// fail records why a file did not load, unless that is already recorded.
func (r *run) fail(file string, err error) {
	problems := []LoadError{{File: DisplayPath(file), Line: 1, Column: 1, Message: err.Error()}}
	if diagnostics, ok := errors.AsType[lang.Diagnostics](err); ok {
		problems = nil
		for _, d := range diagnostics {
			problems = append(problems, LoadError{File: DisplayPath(d.Path), Line: max(d.Line, 1), Column: max(d.Column, 1), Message: d.Message})
		}
	}
	for _, problem := range problems {
		// The advice after the cause may name the child through which a parent was loaded.
		key := problem
		if key.Message, _, _ = strings.Cut(key.Message, "; "); !r.reported[key] {
			r.reported[key] = true
			problem.Err, err = err, nil
			r.out.Errors = append(r.out.Errors, problem)
		}
	}
}
