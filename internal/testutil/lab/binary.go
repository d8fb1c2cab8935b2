package lab

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// binaries holds what the tests build, in a directory that every user can reach.
var binaries struct {
	sync.Mutex
	directory string
	built     map[string]string
}

// Main runs the tests of a package that uses [Build] or a [Box], and cleans up.
func Main(m *testing.M) {
	// Children inherit a signal that nohup or a shell's & ignores, and not one that is caught.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	status := m.Run()
	if binaries.directory != "" {
		if err := os.RemoveAll(binaries.directory); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	os.Exit(status)
}

// Build builds a command of this module once, with extra variables such as
// CGO_ENABLED=0, and gives its path. On a machine without Go, SBXC_TEST_BINARIES
// names a directory that holds the commands already.
func Build(t testing.TB, pkg string, env ...string) string {
	t.Helper()
	if directory := os.Getenv("SBXC_TEST_BINARIES"); directory != "" {
		return filepath.Join(directory, filepath.Base(pkg))
	}
	binaries.Lock()
	defer binaries.Unlock()
	if binaries.directory == "" {
		binaries.directory, binaries.built = openDir(t, ""), map[string]string{}
	}
	if binaries.built[pkg] == "" {
		out := filepath.Join(binaries.directory, filepath.Base(pkg))
		cmd := exec.Command("go", "build", "-o", out, "github.com/sbxc/sbxc/"+pkg)
		cmd.Env = append(os.Environ(), env...)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("building %s: %v\n%s", pkg, err, output)
		}
		binaries.built[pkg] = out
	}
	return binaries.built[pkg]
}

// Sbxc returns the path of the built command.
func Sbxc(t testing.TB) string {
	t.Helper()
	return Build(t, "cmd/sbxc")
}

// openDir makes a temporary directory that every user can enter.
func openDir(t testing.TB, parent string) string {
	t.Helper()
	directory, err := os.MkdirTemp(parent, "sbxc-test-")
	Check(t, err)
	Check(t, os.Chmod(directory, 0o755))
	return directory
}

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
