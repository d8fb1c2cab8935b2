package refusal

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// routineFiles are optional files that libraries and toolchains try to open at every start.
// Each entry also covers everything beneath it.
var routineFiles = [...]string{
	// The C library and other common libraries.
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

// routineCalls are system calls that language runtimes probe for, and can work without.
var routineCalls = [...]string{"io_uring_setup", "name_to_handle_at", "keyctl"}

// Routine reports whether programs commonly attempt an access on their own, and work normally
// when it fails.
func Routine(a policy.Access) bool {
	if a.Verb == policy.Syscall {
		return slices.Contains(routineCalls[:], a.Name)
	}
	name := strings.TrimSuffix(string(a.Path), "/")
	if a.Verb != policy.Read && strings.Contains(name+"/", "/__pycache__/") {
		return true
	}
	return slices.ContainsFunc(routineFiles[:], func(known string) bool {
		if prefix, isPrefix := strings.CutSuffix(known, "*"); isPrefix {
			return strings.HasPrefix(name, prefix)
		}
		return policy.Within(name, known)
	})
}
