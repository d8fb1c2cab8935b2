// Package warm starts a sandbox's init process before the sandbox is asked for.
//
// It is apart from package runner so that a package initialiser can call it before Go
// has set up the runner and its libraries.
package warm

import "github.com/sbxc/sbxc/runner/internal/host/initstart"

// Start starts the next sandbox's init now, so that the next runner.Start need not wait
// for it. That sandbox may miss file systems that are mounted meanwhile. An init that is
// never used ends with this process.
//
// The program must still call runner.Init first in main. A binary that does not, such as
// a test without TestMain, would run a second time. So call Start from an initialiser
// only in a package that main alone imports.
func Start() { initstart.Ahead() }
