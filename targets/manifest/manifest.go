// Package manifest turns a policy into the plan of mounts, Landlock rules and
// environment that the runner follows.
package manifest

import (
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// Build returns the manifest, which refers to p and does not copy it.
//
// Deprecated: Use [github.com/sbxc/sbxc/compile.Compile], and read the bundle's Manifest
// field.
func Build(p *policy.Policy) bundle.Manifest {
	files := bundle.FilePlan{Mounts: p.Grants(), Guards: p.Guards()}
	if p.Programs != nil {
		files.Programs = make([]string, len(p.Programs))
		for i, program := range p.Programs {
			files.Programs[i] = program.Name
		}
	}
	return bundle.Manifest{Format: bundle.Format, Policy: p, Files: files, Env: p.Env}
}
