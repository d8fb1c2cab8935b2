// Package runner runs a command in the sandbox that a bundle describes. It needs
// Linux, and no root, daemon or helper program. A program that imports only this
// package builds with CGO_ENABLED=0.
//
// [Run] and [Start] run a command. [Resolve] answers what a run would allow on this machine,
// and starts nothing.
//
// The runner executes its own binary again as the sandbox's init process, so a
// program must call [Init] first in main. The runner never changes its caller's
// signals, limits or cgroup.
package runner
