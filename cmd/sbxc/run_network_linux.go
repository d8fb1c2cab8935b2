package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/runner"
)

// networkFlags are the flags of run that concern the gate.
type networkFlags struct{}

func (f *networkFlags) register(*cobra.Command) {}

func (f *networkFlags) apply(*runner.Options) error { return nil }
