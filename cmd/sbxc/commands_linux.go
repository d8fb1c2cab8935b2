package main

import (
	_ "github.com/sbxc/sbxc/cmd/sbxc/internal/early" // for its initialiser
	"github.com/sbxc/sbxc/runner"
)

// becomeInit does not return in a sandbox's init process.
func becomeInit() { runner.Init() }
