// Package lab provides the test environment: the built command, users, and temporary home
// directories and workspaces.
package lab

import (
	"os"
	"os/exec"
	"testing"
)

// Skip skips a test that this machine cannot run. In CI it fails instead, so that a
// missing kernel feature or program is not mistaken for success.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("cannot skip in CI: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Skip(t, "%s is not installed; make test installs it", name)
	return ""
}
