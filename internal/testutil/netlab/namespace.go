// Package netlab gives tests a network of their own, and TLS servers on it.
package netlab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const insideVariable = "SBXC_TEST_OWN_NETWORK"

// Isolate makes a command start as root of new user and network namespaces.
func Isolate(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
}

// Main runs a package's tests in their own network namespace, which no packet can leave,
// whatever address a test or a faulty check dials. Its loopback is down.
func Main(m *testing.M) int {
	if os.Getenv(insideVariable) != "" {
		return m.Run()
	}
	command := exec.Command("/proc/self/exe", os.Args[1:]...)
	command.Env = append(os.Environ(), insideVariable+"=1")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	Isolate(command)
	err := command.Run()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		return max(1, exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "these tests need user namespaces:", err)
		return 1
	}
	return 0
}

// AddAddresses brings up loopback in the namespace that [Main] or [EachUser] made, and
// adds addresses to it, so that a server can listen on a public or a private address.
func AddAddresses(t testing.TB, addresses ...string) {
	t.Helper()
	if os.Getenv(insideVariable) == "" {
		t.Fatal("this would change the machine's own network; use netlab.Main or netlab.EachUser")
	}
	commands := [][]string{{"link", "set", "lo", "up"}}
	for _, address := range addresses {
		commands = append(commands, []string{"address", "replace", address, "dev", "lo"})
	}
	for _, words := range commands {
		if output, err := exec.Command(lab.Program(t, "ip"), words...).CombinedOutput(); err != nil {
			t.Fatalf("ip %v: %v: %s", words, err, output)
		}
	}
}
