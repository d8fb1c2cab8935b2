package netlab

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// EachUser is like [lab.EachUser], but runs each user on a simulated host: a process in
// new network and mount namespaces, whose only interface is loopback. The calling test
// restarts from its beginning there, so any [lab.Build] must come first.
func EachUser(t *testing.T, test func(*testing.T, *lab.Box)) {
	t.Helper()
	t.Parallel()
	for name, root := range map[string]bool{"root": true, "user": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			OwnHost(t, root, test)
		})
	}
}

// OwnHost is [EachUser] for one user.
func OwnHost(t *testing.T, root bool, test func(*testing.T, *lab.Box)) {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		AddAddresses(t)
		test(t, lab.NewBox(t, root))
		return
	}
	command := exec.Command("/proc/self/exe", "-test.v", "-test.timeout=5m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	command.Env = append(os.Environ(), insideVariable+"=1", "SBXC_TEST_BINARIES="+filepath.Dir(lab.Sbxc(t)))
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if uid, gid, attributes := os.Geteuid(), os.Getegid(), command.SysProcAttr; uid != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SYS_ADMIN}
	}
	switch output, err := command.CombinedOutput(); {
	case err == nil && bytes.Contains(output, []byte("--- SKIP: "+t.Name())):
		lab.Skip(t, "%s", output)
	case err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())):
		t.Errorf("%v\n%s", err, output)
	}
}
