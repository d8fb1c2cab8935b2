package refusal

import (
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const untraced = "a traced process cannot be traced again, so run this command without tracing"

// Explain says what an obstacle is, and what to do about it.
func Explain(decider *policy.Decider, obstacle protocol.Obstacle) string {
	switch obstacle {
	case protocol.NestedSandbox:
		return "the command tried to start a nested sandbox or container, which cannot mount anything under Landlock, whatever the policy allows; " +
			"turn the program's own sandbox off, as --no-sandbox does for Chromium"
	case protocol.UntracedChild:
		const cause = "the command started a helper that calls ptrace, as LeakSanitizer does at exit; "
		if decider.Decide(policy.Access{Verb: policy.Syscall, Name: "ptrace"}).Effect == policy.Deny {
			return cause + `the policy denies that, so add "ptrace" to syscalls.allow, or set ASAN_OPTIONS to detect_leaks=0`
		}
		return cause + "the policy allows that, but " + untraced
	case protocol.AlreadyTraced:
		return "ptrace failed, though the policy allows it; " + untraced
	case protocol.OtherID:
		return "the command tried to become another user or group, or to give one a file, but only the caller's exist in the sandbox; " +
			"leave out sudo or su, and pass --no-same-owner to tar"
	case protocol.OpenFiles:
		return "a process ran out of descriptors at " + decider.Policy().DescribeQuota(policy.QuotaOpenFiles) + "; raise that"
	case protocol.ProcWrite:
		return "the command tried to write to a process's file in /proc, which is read-only under every policy"
	case protocol.NoOpenat2:
		return "openat2 got ENOSYS, as it does under every policy, because a filter cannot check its flags; most programs then use openat"
	}
	return ""
}
