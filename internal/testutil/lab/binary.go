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

// binaries caches the commands that tests build, in a directory that every user can read.
var binaries struct {
	sync.Mutex
	dir   string
	built map[string]string
}

// Main runs the tests of a package that uses [Build] or a [Box], and cleans up.
func Main(m *testing.M) {
	// Children inherit an ignored signal, as under nohup or a shell's &, but not a
	// handler. Catching the signal therefore restores the default in children.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	status := m.Run()
	if binaries.dir != "" {
		if err := os.RemoveAll(binaries.dir); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	os.Exit(status)
}

// Build builds a command of this module once, with extra variables such as CGO_ENABLED=0,
// and returns its path. On a machine without Go, SBXC_TEST_BINARIES names a directory of
// prebuilt commands.
func Build(t testing.TB, pkg string, env ...string) string {
	t.Helper()
	if dir := os.Getenv("SBXC_TEST_BINARIES"); dir != "" {
		return filepath.Join(dir, filepath.Base(pkg))
	}
	binaries.Lock()
	defer binaries.Unlock()
	if binaries.dir == "" {
		binaries.dir, binaries.built = openDir(t, ""), map[string]string{}
	}
	if binaries.built[pkg] == "" {
		out := filepath.Join(binaries.dir, filepath.Base(pkg))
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

// ReachableCopy copies the running test program. It is a runtime's guest, and an ordinary user cannot reach it where go test has built it.
func ReachableCopy(t *testing.T) string {
	t.Helper()
	dir := openDir(t, "/var/tmp")
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	program := filepath.Join(dir, filepath.Base(os.Args[0]))
	// A file that this process had open for writing could leak into another test's child, and then not be executed.
	Check(t, exec.Command("install", "-m", "755", fmt.Sprintf("/proc/%d/exe", os.Getpid()), program).Run())
	return program
}

// openDir makes a temporary directory that every user can enter.
func openDir(t testing.TB, parent string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "sbxc-test-")
	Check(t, err)
	Check(t, os.Chmod(dir, 0o755))
	return dir
}

// Check fails the test immediately if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
