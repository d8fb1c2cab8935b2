package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/runner"
)

// observeFlags are the flags of run that watch a workload or hold back its changes.
type observeFlags struct{}

func (f *observeFlags) register(*cobra.Command) {}

func (f *observeFlags) apply(*bundle.Bundle, *runner.Options) error { return nil }

func (f *observeFlags) conclude(*runner.Result) {}
