package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// hostileHost runs sbxc in namespaces of its own, after a script that makes them
// like a machine that lacks something. The real machine stays as it is.
func hostileHost(b *lab.Box, script string, args ...string) lab.Outcome {
	b.T.Helper()
	return b.Finish(b.Command(lab.Program(b.T, "unshare"), append([]string{
		"--user", "--map-root-user", "--mount", "sh", "-ec", script + `; exec "$@"`, "sh", lab.Sbxc(b.T),
	}, args...)...))
}

const (
	// The limit belongs to the new user namespace.
	noUserNamespaces = "echo 0 > /proc/sys/user/max_user_namespaces"
	// As Docker does. A mount that a further namespace inherits cannot be taken off.
	maskedProc = "mount --bind /dev/null /proc/version"
)

func TestAMachineThatLacksALayerRefusesWithTheFix(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		run := []string{"run", b.Policy(""), "--", "echo", "ran"}
		hostileHost(b, "true", run...).Prints("ran\n")
		hostileHost(b, noUserNamespaces, run...).Exits(125).Hides("ran\n").Says("cannot use user namespaces").Says("user.max_user_namespaces")
		hostileHost(b, maskedProc, run...).Exits(125).Hides("ran\n").Says("cannot mount a private /proc").Says("systempaths=unconfined")
	})
}

func TestDoctor(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Sbxc("doctor").Exits(0).Shows("ok       namespaces").Shows("landlock").Shows("ok       network").Shows("quota.memory").Shows("ebpf")
		hostileHost(b, noUserNamespaces, "doctor").Exits(1).Shows("MISSING  namespaces").Shows("user.max_user_namespaces")
		hostileHost(b, maskedProc, "doctor").Exits(1).Shows("systempaths=unconfined")
	})
}
