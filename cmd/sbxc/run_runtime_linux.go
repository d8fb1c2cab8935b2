package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/runner"
)

// runtimeFlags are the flags of run that choose what runs the command.
type runtimeFlags struct{}

func (f *runtimeFlags) register(*cobra.Command) {}

func (f *runtimeFlags) apply(*runner.Options) error { return nil }
