package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/runner"
)

// launchFlags are the flags that run and mcp share.
type launchFlags struct {
	options runner.Options
	source  sourceFlags
	audit   auditFlags
	network networkFlags
	runtime runtimeFlags
}

func (f *launchFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.options.Workspace, "workspace", "", "the `DIR` that ./ means (default: the current directory)")
	flags.BoolVar(&f.options.AllowHome, "allow-home", false, "let a grant cover the whole home directory")
	flags.BoolVar(&f.options.Strict, "strict", false, "refuse the run unless the kernel enforces every quota")
	flags.StringVar(&f.options.CgroupParent, "cgroup-parent", "", "make the sandbox's cgroup beneath `DIR`")
	f.source.register(cmd)
	f.audit.register(cmd, &f.options)
	f.network.register(cmd)
	f.runtime.register(cmd)
}

// prepare returns the bundle to run, and completes the options.
func (f *launchFlags) prepare(ref string) (*bundle.Bundle, error) {
	b, err := f.source.load(ref, &f.options, &f.audit.Config)
	if err != nil {
		return nil, err
	}
	return b, errors.Join(f.network.apply(&f.options), f.runtime.apply(&f.options))
}
