package main

import (
	"os"
	"slices"

	"github.com/sbxc/sbxc/runner"
)

// becomeInit does not return in a sandbox's init process.
func becomeInit() {
	runner.Init()
	// Init takes as long to start as the flags and the policy take to read.
	if len(os.Args) > 1 && os.Args[1] == "run" && slices.Contains(os.Args, "--") {
		runner.Warm()
	}
}
