package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// onRestrictedHost runs sbxc in new user and mount namespaces, after a script that removes
// some feature from them. The real machine is not changed.
func onRestrictedHost(b *lab.Box, script string, args ...string) lab.Outcome {
	b.T.Helper()
	return b.Finish(b.Command(lab.Program(b.T, "unshare"), append([]string{
		"--user", "--map-root-user", "--mount", "sh", "-ec", script + `; exec "$@"`, "sh", lab.Sbxc(b.T),
	}, args...)...))
}

const (
	// The limit belongs to the new user namespace.
	noUserNamespaces = "echo 0 > /proc/sys/user/max_user_namespaces"
	// Docker masks parts of /proc in the same way. A nested namespace cannot remove a mount
	// that it inherits.
	maskedProc = "mount --bind /dev/null /proc/version"
)

func TestAMachineThatLacksALayerRefusesWithTheFix(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		run := []string{"run", b.Policy(""), "--", "echo", "ran"}
		onRestrictedHost(b, "true", run...).Prints("ran\n")
		onRestrictedHost(b, noUserNamespaces, run...).Exits(125).Hides("ran\n").Says("cannot use user namespaces").Says("user.max_user_namespaces")
		onRestrictedHost(b, maskedProc, run...).Exits(125).Hides("ran\n").Says("cannot mount a private /proc").Says("systempaths=unconfined")
	})
}

func TestDoctor(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Sbxc("doctor").Exits(0).Shows("ok       namespaces").Shows("landlock").Shows("ok       network").Shows("quota.memory").Shows("ebpf")
		onRestrictedHost(b, noUserNamespaces, "doctor").Exits(1).Shows("MISSING  namespaces").Shows("user.max_user_namespaces")
		onRestrictedHost(b, maskedProc, "doctor").Exits(1).Shows("systempaths=unconfined")
	})
}
