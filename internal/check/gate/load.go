package gate

import (
	"io"
	"path"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/boundary"
	"github.com/sbxc/sbxc/internal/check/compare"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// LintSet is the policies that lint's arguments name.
type LintSet struct {
	Subjects []lint.Subject
	// Sources holds each file's text, keyed by the name that findings use for the file.
	Sources map[string][]byte
	// bundles holds the bundle of each subject that has one, by the subject's index.
	bundles map[int]*bundle.Bundle
}

// LoadLintSet loads files, directories and bundles. Warnings about bundles go to the writer.
func LoadLintSet(warnings io.Writer, args []string, vars map[string]string) (*LintSet, error) {
	set := &LintSet{Sources: map[string][]byte{}, bundles: map[int]*bundle.Bundle{}}
	var bundleVars map[string]string
	if paths := slices.DeleteFunc(slices.Clone(args), bundle.Is); len(paths) == 0 {
		bundleVars = vars
	} else if err := set.addFiles(paths, vars); err != nil {
		return nil, err
	}
	for _, dir := range args {
		if !bundle.Is(dir) {
			continue
		}
		b, err := policyref.LoadBundle(dir, &policyref.Variables{Texts: bundleVars})
		if err != nil {
			return nil, err
		}
		set.bundles[len(set.Subjects)] = b.Bundle
		set.Subjects = append(set.Subjects, lint.Subject{
			Policy: b.Policy, File: path.Join(filepath.ToSlash(dir), "manifest.json"),
			Compiled: true, Drifted: compare.WarnOfDrift(warnings, dir, b.Bundle),
		})
	}
	return set, nil
}

func (s *LintSet) addFiles(paths []string, vars map[string]string) error {
	files, err := policyref.LoadFiles(paths, &policyref.Variables{Texts: vars})
	for _, file := range files {
		name := path.Clean(filepath.ToSlash(file.Path))
		for _, p := range file.Policies {
			s.Subjects = append(s.Subjects, lint.Subject{Policy: p, File: name})
		}
		for source, text := range file.Sources {
			s.Sources[path.Join(path.Dir(name), source)] = text
		}
	}
	return err
}

// CompareWith sets each subject's base, from the git revision base, and its boundary. An empty name
// skips that comparison.
func (s *LintSet) CompareWith(base, boundaryRef string, vars map[string]string) (err error) {
	var revision *gitrev.Revision
	if base != "" {
		if revision, err = gitrev.OpenFor(s.Subjects[0].File, base); err != nil {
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
	limit, err := gitrev.Boundary(revision, boundaryRef)
	if err != nil {
		return err
	}
	for i := range s.Subjects {
		subject := &s.Subjects[i]
		subject.Boundary = limit
		subject.DriftWithinBoundary = len(subject.Drifted) > 0 && boundary.CheckArtifacts(s.bundles[i], limit) == nil
	}
	return nil
}

func (s *LintSet) readBase(revision *gitrev.Revision, vars map[string]string) (err error) {
	var earlier map[string]*policy.Policy
	for i := range s.Subjects {
		subject := &s.Subjects[i]
		if subject.Compiled {
			earlier, err = revision.Policies(path.Dir(subject.File), nil)
		} else if i == 0 || subject.File != s.Subjects[i-1].File {
			earlier, err = revision.Policies(subject.File, vars)
		}
		if err != nil {
			return err
		}
		subject.Base = &lint.Base{Policy: earlier[subject.Policy.Name]}
	}
	return nil
}
