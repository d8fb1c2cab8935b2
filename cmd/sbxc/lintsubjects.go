package main

import (
	"io"
	"path"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// lintSet is the policies that lint's arguments name.
type lintSet struct {
	subjects []lint.Subject
	// sources holds each file's text, keyed by the name that findings use for the file.
	sources map[string][]byte
}

func loadSubjects(warnings io.Writer, args []string, vars variables) (*lintSet, error) {
	set := &lintSet{sources: map[string][]byte{}}
	var bundleVars variables
	if paths := slices.DeleteFunc(slices.Clone(args), bundle.Is); len(paths) == 0 {
		bundleVars = vars
	} else if err := set.addFiles(paths, vars); err != nil {
		return nil, err
	}
	for _, dir := range args {
		if !bundle.Is(dir) {
			continue
		}
		b, err := loadBundle(dir, bundleVars)
		if err != nil {
			return nil, err
		}
		set.subjects = append(set.subjects, lint.Subject{
			Policy: b.Policy, File: path.Join(filepath.ToSlash(dir), "manifest.json"),
			Compiled: true, Drifted: unconfirmed(warnings, dir, b.Bundle),
		})
	}
	return set, nil
}

// unconfirmed returns the artifacts of a bundle that differ from what its policy compiles to, or
// that this build cannot check. If there are any, it prints a warning.
func unconfirmed(warnings io.Writer, dir string, b *bundle.Bundle) []string {
	drift, err := compile.FindDrift(b)
	names := slices.Concat(drift.Changed, drift.Unchecked)
	if err != nil {
		names = []string{"artifacts"}
	}
	if len(names) > 0 {
		warnOfDrift(warnings, dir, b)
	}
	return names
}

func (s *lintSet) addFiles(paths []string, vars variables) error {
	files, err := loadFiles(paths, vars)
	for _, file := range files {
		name := path.Clean(filepath.ToSlash(file.Path))
		for _, p := range file.Policies {
			s.subjects = append(s.subjects, lint.Subject{Policy: p, File: name})
		}
		for source, text := range file.Sources {
			s.sources[path.Join(path.Dir(name), source)] = text
		}
	}
	return err
}

// compareWith sets each subject's base, from the git revision base, and its boundary. An empty name
// skips that comparison.
func (s *lintSet) compareWith(base, boundaryRef string, vars variables) (err error) {
	var revision *gitrev.Revision
	if base != "" {
		if revision, err = gitrev.OpenFor(s.subjects[0].File, base); err != nil {
			return err
		}
		defer revision.Close()
		if err := s.readBase(revision, vars); err != nil {
			return err
		}
	}
	if boundaryRef == "" {
		return nil
	}
	boundary, err := gitrev.Boundary(revision, boundaryRef)
	for i := range s.subjects {
		s.subjects[i].Boundary = boundary
	}
	return err
}

func (s *lintSet) readBase(revision *gitrev.Revision, vars variables) (err error) {
	var earlier map[string]*policy.Policy
	for i := range s.subjects {
		subject := &s.subjects[i]
		if subject.Compiled {
			earlier, err = revision.Policies(path.Dir(subject.File), nil)
		} else if i == 0 || subject.File != s.subjects[i-1].File {
			earlier, err = revision.Policies(subject.File, vars)
		}
		if err != nil {
			return err
		}
		subject.Base = &lint.Base{Policy: earlier[subject.Policy.Name]}
	}
	return nil
}
