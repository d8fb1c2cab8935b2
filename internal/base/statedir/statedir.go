// Package statedir finds the directory in which sbxc keeps state, pools and
// the audit log.
package statedir

import (
	"fmt"
	"path/filepath"
)

// Find returns sbxc's directory under $XDG_STATE_HOME, or else under ~/.local/state.
// A relative XDG_STATE_HOME is ignored, as the XDG specification requires.
func Find(getenv func(string) string) (string, error) {
	if state := getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "sbxc"), nil
	}
	home := getenv("HOME")
	if !filepath.IsAbs(home) {
		return "", fmt.Errorf("HOME is %q, so sbxc has no state directory; set it to the home directory", home)
	}
	return filepath.Join(home, ".local/state/sbxc"), nil
}
