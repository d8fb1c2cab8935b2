package main

import "github.com/sbxc/sbxc/runner"

// becomeInit does not return in a sandbox's init process.
func becomeInit() { runner.Init() }
