//go:build linux

// Package early starts the init of "sbxc run" as soon as this process can. Go initialises
// a package once its imports are ready, and this one has few. So init's own start overlaps
// with the setting up of the heavy libraries, the flags and the policy.
package early

import (
	"os"
	"slices"

	"github.com/sbxc/sbxc/runner/warm"
)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "run" && slices.Contains(os.Args, "--") {
		warm.Start()
	}
}
