package runner

import (
	"os"
	"sync/atomic"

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
		os.Exit(initproc.Guest(os.Args[1:]))
	}
	initialised.Store(true)
}
