package initclient

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Explain adds the likely cause and its fix to a failure of init to build the sandbox.
func Explain(f *protocol.Failure) error {
	switch f.Stage {
	case protocol.StageNamespaces:
		return explainNamespaces(f)
	case protocol.StageProc:
		return fmt.Errorf("cannot mount a private /proc (%w): parts of the host's /proc are masked, as in a container; "+
			"start the container with --security-opt systempaths=unconfined, or in Kubernetes with procMount: Unmasked", f)
	case protocol.StageCgroup:
		return fmt.Errorf("cannot start the command in its cgroup (%w); the caller must itself run inside the delegated subtree", f)
	}
	return f
}

func explainNamespaces(err error) error {
	fix := "a container or a security module may forbid them; in Docker add --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
	switch {
	case sysctl("user.max_user_namespaces") == "0":
		fix = "they are switched off; set the sysctl user.max_user_namespaces above 0"
	case errors.Is(err, unix.ENOSPC):
		fix = "this user has too many; raise the sysctls user.max_*_namespaces"
	case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOMEM):
		fix = "the machine is short of processes or memory"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		fix = "only root may make them; set the sysctl kernel.unprivileged_userns_clone to 1"
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		fix = "AppArmor restricts them; install sbxc's profile, packaging/apparmor/sbxc, in /etc/apparmor.d and load it with apparmor_parser -r"
	}
	return fmt.Errorf("cannot use user namespaces (%w): %s", err, fix)
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return string(bytes.TrimSpace(value))
}
