package microvm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
)

const (
	kvmDevice = "/dev/kvm"
	// serverProgram is the virtiofs server that comes with QEMU up to version 7.2.
	serverProgram = "/usr/lib/qemu/virtiofsd"
	// guestFormat is the version of the guest directory's layout, and of what its initrd does.
	guestFormat = "1"
)

// findEngine returns the files that a machine needs. Programs come only from /usr, where the system base has their libraries.
func findEngine(m monitor, r backend.Request) ([]source, error) {
	dir := r.GuestDir
	if dir == "" {
		program, err := os.Executable()
		if err != nil {
			return nil, fmt.Errorf("cannot find this program's file: %w", err)
		}
		dir = filepath.Join(filepath.Dir(program), "microvm")
	}
	sources := []source{
		{"/usr/bin/" + m.program(), monitorFile}, {serverProgram, serverFile},
		{filepath.Join(dir, "kernel"), kernelFile}, {filepath.Join(dir, "initrd"), initrdFile},
	}
	var missing []string
	for i := range sources {
		s := &sources[i]
		if s.Host = guest.RealPath(s.Host); unix.Access(s.Host, unix.R_OK) != nil {
			missing = append(missing, s.Host)
		} else if r.Plan.Decider.Decide(policy.Access{Verb: policy.Write, Path: policy.Path(s.Host)}).ReachesHost() {
			return nil, optionerr.Wrap(fmt.Errorf("the policy can change %s, which a later microVM would run; protect it, or keep it outside the write paths", s.Host), optionerr.Guest)
		}
	}
	if len(missing) > 0 {
		return nil, optionerr.Wrap(fmt.Errorf(`isolation = "microvm" needs %s; Debian 12's package qemu-system-x86 has the programs, and make microvm makes the guest`,
			strings.Join(missing, ", ")), optionerr.Guest)
	}
	if format, _ := os.ReadFile(filepath.Join(dir, "format")); strings.TrimSpace(string(format)) != guestFormat {
		return nil, optionerr.Wrap(fmt.Errorf("the guest in %s is not of format %s; make it again with this sbxc's make microvm", dir, guestFormat), optionerr.Guest)
	}
	return sources, nil
}

// usesKVM never falls back to emulation, which is far slower, and which QEMU does not count as a security boundary.
func usesKVM(accel string) (bool, error) {
	switch accel {
	case "tcg":
		return false, nil
	case "", "kvm":
		if err := unix.Access(kvmDevice, unix.R_OK|unix.W_OK); err != nil {
			return false, optionerr.Wrap(fmt.Errorf("a microVM needs KVM, and %s cannot be used: %w; join the group kvm, or choose software emulation with the accelerator tcg", kvmDevice, err), optionerr.Accel)
		}
		return true, nil
	}
	return false, optionerr.Wrap(errors.New("the accelerator must be kvm or tcg"), optionerr.Accel)
}
