package policyref

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/policyguard"
	"github.com/sbxc/sbxc/policy"
)

// Decider returns the policy's decider in the assumed layout. It also protects the source's own files, as a
// run in the current directory would.
func (s *Source) Decider() (*policy.Decider, error) {
	workspace, err := realPath(".")
	if err != nil {
		return nil, err
	}
	here := policy.Layout{Home: "/", Workspace: workspace}
	if home, err := os.UserHomeDir(); err == nil {
		here.Home, _ = realPath(home)
	}
	guards := slices.Clip(s.Policy.Guards())
	for _, file := range s.Files {
		// A run protects both a link and its target.
		dir, err := realPath(filepath.Dir(file))
		if err != nil {
			return nil, err
		}
		named := filepath.Join(dir, filepath.Base(file))
		guards = append(guards, policyguard.For(here.Abbreviate(filepath.ToSlash(named))))
		if target, err := realPath(named); err == nil && target != named {
			guards = append(guards, policyguard.For(here.Abbreviate(filepath.ToSlash(target))))
		}
	}
	return s.Policy.DeciderOn(policy.Arrange(policy.AssumedLayout(), s.Policy.Grants(), guards)), nil
}

// realPath returns an absolute path without links. If the links cannot be followed, it leaves them.
func realPath(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if resolved, linkErr := filepath.EvalSymlinks(abs); err == nil && linkErr == nil {
		return resolved, nil
	}
	return abs, err
}
