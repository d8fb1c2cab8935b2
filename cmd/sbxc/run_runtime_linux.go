package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/runner"
)

// runtimeFlags are the flags of run that choose what runs the command.
type runtimeFlags struct{ runtime, rootFS string }

func (f *runtimeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.runtime, "runtime", "", "start the command through the OCI runtime `NAME`: runc, crun or runsc")
	cmd.Flags().StringVar(&f.rootFS, "rootfs", "", "use the image unpacked in `DIR` in place of the system base")
}

func (f *runtimeFlags) apply(options *runner.Options) error {
	options.Runtime, options.RootFS = runner.Runtime(f.runtime), f.rootFS
	return nil
}
