// Package bundle defines the compiled form of a policy, which the runner applies: the
// data types of its artifacts, and a directory format that is checked by digest.
package bundle

import "github.com/sbxc/sbxc/policy"

// Format is the newest version of the bundle format that this build reads, and
// the one that it writes.
const Format = 1

// Arch is a processor architecture, by its Go name.
type Arch string

// The architectures that a bundle holds a filter for.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

// Bundle is a compiled policy.
type Bundle struct {
	Manifest Manifest
	// Seccomp holds each architecture's filter, as an array of struct sock_filter.
	Seccomp map[Arch][]byte
	// SeccompProfile is seccomp.json, the same rules in OCI form.
	SeccompProfile []byte
	Cgroup         Cgroup
	Network        Network
	// NetworkText is network.nft, the same ruleset for reviewers and for nft -f.
	NetworkText []byte
	EBPF        EBPF

	// sums, signature and statement are the files that are not artifacts, as [Read] found them.
	sums, signature, statement []byte
}

// Manifest is manifest.json.
type Manifest struct {
	Format int            `json:"format"`
	Policy *policy.Policy `json:"policy"`
	Files  FilePlan       `json:"files"`
	Env    policy.Env     `json:"env"`
}

// FilePlan is the mount and Landlock plan. Its paths keep their ./ and ~/ prefixes, because
// how they nest is known only at launch, when they are resolved on the machine.
type FilePlan struct {
	// Mounts each become a mount and a Landlock rule, which together enforce the grant's rights.
	Mounts []policy.Grant `json:"mounts"`
	// Guards are the entries that restrict the grants. Masks and the write broker enforce them.
	Guards []policy.Guard `json:"guards"`
	// Programs is nil when Landlock lets every executable mount be executed.
	Programs []string `json:"programs,omitzero"`
}

// Cgroup is cgroup.json: cgroup v2 file names and their values. The value of
// io.max lacks its device, which the runner prepends for each disk.
type Cgroup struct {
	Version int               `json:"version"`
	Files   map[string]string `json:"files"`
}
