package policy

// Cause says what kind of rule made a [Decision]. Programs should branch on it, and
// never on the wording of Decision.Rule or Decision.Reason.
type Cause string

// The causes of [Allow] and [Ask].
const (
	// CauseGranted means that an entry of the policy or a default allows the access.
	CauseGranted Cause = "granted"
	// CauseIOUring means that seccomp refuses the system call itself, but allows
	// io_uring, which can do the same work.
	CauseIOUring Cause = "io-uring"
	// CauseApproval means that an egress rule with approve = true, or an entry of
	// paths.approve, covers the access.
	CauseApproval Cause = "approval"
)

// The causes of [Deny].
const (
	// CauseUngranted means that nothing forbids the access, and nothing grants it.
	CauseUngranted Cause = "ungranted"
	// CausePrograms means that programs is set and does not list the file.
	CausePrograms Cause = "programs"
	// CausePathDeny means that an entry of paths.deny covers the path.
	CausePathDeny Cause = "path-deny"
	// CausePathProtect means that an entry of paths.protect covers the path.
	CausePathProtect Cause = "path-protect"
	// CausePathBlank means that an entry of paths.blank covers the path, so that it
	// reads as empty.
	CausePathBlank Cause = "path-blank"
	// CausePathGit means that the path tells git what to run, and is beneath an entry
	// of paths.git.
	CausePathGit Cause = "path-git"
	// CausePathGitContent is like [CausePathGit], but the write broker accepts a
	// change that it finds harmless, such as the settings that git init writes. What
	// is denied is writing arbitrary content.
	CausePathGitContent Cause = "path-git-content"
	// CauseImplicitGuard means that a guard which is not written in the paths block
	// covers the path, such as the one on sbxc's own data or on a secret's file.
	CauseImplicitGuard Cause = "implicit-guard"
	// CausePinned means that the path may not be renamed or deleted, because a guard,
	// a grant, the workspace or the home directory is beneath it.
	CausePinned Cause = "pinned"
	// CauseNetworkDeny means that an entry of network.deny covers the host or its address.
	CauseNetworkDeny Cause = "network-deny"
	// CauseSyscallDeny means that an entry of syscalls.deny covers the system call.
	CauseSyscallDeny Cause = "syscall-deny"
	// CauseEnvSet means that env.set replaces the caller's value of the variable.
	CauseEnvSet Cause = "env-set"
	// CauseSecret means that the variable is a secret's source or holds its placeholder.
	CauseSecret Cause = "secret"
	// CauseSubject means that the NATS subject is malformed, has a wildcard or is
	// reserved by the server, so that no rule with protocol "nats" can grant it.
	CauseSubject Cause = "subject"
)

// Entry identifies one entry of a list in a policy.
type Entry struct {
	// List is "paths.deny", "paths.blank", "paths.protect", "paths.git",
	// "network.deny", "syscalls.deny" or "env.set".
	List string `json:"list"`
	// Value is the entry in canonical form, without quotes: a [Path], a [HostPattern],
	// a system call or group, or the name of a variable.
	Value string `json:"value"`
}
