package live

import (
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/base/elfinfo"
	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

// fitMicroVM gives a trial the engine's files, and leaves out what a microVM refuses or its prober cannot try.
func fitMicroVM(t *testing.T, trial *Trial) {
	programs := []string{"/usr/bin/qemu-system-x86_64", "/usr/lib/qemu/virtiofsd"}
	listing, err := exec.Command("ldd", programs...).Output()
	lab.Check(t, err)
	trial.hostFiles = map[string]string{testbed.GuestDir: lab.Guest()}
	for _, name := range append(regexp.MustCompile(`/[^\s:]+`).FindAllString(string(listing), -1), "/usr/share/qemu", "/usr/share/seabios", "/usr/lib/x86_64-linux-gnu/qemu") {
		trial.hostFiles[name] = name
	}
	// The guest runs this program too.
	own, err := elfinfo.MappedCode()
	lab.Check(t, err)
	for _, name := range own {
		trial.hostFiles[name] = name
	}
	p := trial.Policy
	// The random link may lie in the system base's scratch, where Decide does not model one.
	if p.NoSystem {
		trial.Layout.Links = policy.AssumedLayout().Links
	}
	p.NoSystem, p.Network.Sockets, p.Syscalls = false, nil, policy.Syscalls{}
	trial.Accesses = slices.DeleteFunc(trial.Accesses, func(a policy.Access) bool { return a.Verb == policy.Syscall || a.Verb == policy.ConnectUnix })
}
