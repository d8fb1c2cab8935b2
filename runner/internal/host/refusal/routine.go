package refusal

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// routineFiles are what libraries and toolchains try on every start, and do without.
// Each stands for all that lies beneath it too.
var routineFiles = [...]string{
	// The C library, and what common libraries read.
	"/etc/locale.alias", "/etc/host.conf", "/etc/gai.conf", "/etc/ld.so.preload", "/etc/ld.so.conf", "/etc/ld.so.conf.d",
	"/etc/selinux", "/sys/fs/selinux", "/etc/gcrypt", "/etc/gnutls", "/etc/pkcs11", "/etc/netsvc.conf", "/etc/svc.conf",
	"/etc/machine-id", "/etc/hostname", "/etc/debian_version", "/etc/lsb-release", "/etc/mtab",
	"/run/nscd", "/var/run/nscd", "/run/systemd/userdb", "/run/utmp", "/var/run/utmp", "/dev/log",
	"/sys/devices/system/node", "/sys/devices/virtual/dmi", "/sys/class/dmi", "/sys/hypervisor", "/sys/kernel/mm",
	// Shells and line editors.
	"/etc/inputrc", "/etc/bash.bashrc", "/etc/profile", "/etc/profile.d", "~/.inputrc", "~/.terminfo", "~/.bash_history", "~/.python_history",
	// Toolchains.
	"~/.config/go/telemetry", "/etc/python3*", "/etc/npmrc", "/usr/etc",
}

// routineCalls are probed by runtimes, which then fall back to another.
var routineCalls = [...]string{"io_uring_setup", "name_to_handle_at", "keyctl"}

// Routine reports whether an access is one that programs try unasked, and do without.
func Routine(a policy.Access) bool {
	if a.Verb == policy.Syscall {
		return slices.Contains(routineCalls[:], a.Name)
	}
	name := strings.TrimSuffix(string(a.Path), "/")
	if a.Verb != policy.Read && strings.Contains(name+"/", "/__pycache__/") {
		return true
	}
	return slices.ContainsFunc(routineFiles[:], func(known string) bool {
		if stem, starred := strings.CutSuffix(known, "*"); starred {
			return strings.HasPrefix(name, stem)
		}
		return policy.Within(name, known)
	})
}
