// Package runner runs a command in the sandbox that a bundle describes. It needs
// Linux, and no root, daemon or helper program. A program that imports only this
// package builds with CGO_ENABLED=0.
//
// The runner executes its own binary again as the sandbox's init process, so a
// program must call [Init] first in main. The runner never changes its caller's
// signals, limits or cgroup.
package runner

import (
	"context"
	"os"
	"sync/atomic"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/runner/internal/host/initstart"
	"github.com/sbxc/sbxc/runner/internal/initproc"
)

var initialised atomic.Bool

// Init must be the first call in main, or in TestMain. In a sandbox's init process
// it never returns; anywhere else it returns at once.
func Init() {
	if initstart.IsInit() {
		os.Exit(initproc.Main())
	}
	if initstart.IsGuest() {
		os.Exit(initproc.Guest(os.Args[1]))
	}
	initialised.Store(true)
}

// Load reads a bundle directory, and refuses one that is altered, incomplete or of a
// newer format.
func Load(dir string) (*bundle.Bundle, error) { return bundle.Read(dir) }

// Run is [Start] and then [Sandbox.Wait].
func Run(ctx context.Context, b *bundle.Bundle, options Options) (*Result, error) {
	sandbox, err := Start(ctx, b, options)
	if err != nil {
		return nil, err
	}
	return sandbox.Wait(), nil
}
