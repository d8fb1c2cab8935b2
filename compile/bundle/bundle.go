// Package bundle holds what the compiler gives the runner: the artifacts' data
// types, and a directory format for them that is checked by digest.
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
	// NetworkText is network.nft, the same ruleset for people and for nft -f.
	NetworkText []byte
	EBPF        EBPF

	// sums and signature are the files of those names, as [Read] found them.
	sums, signature []byte
}

// Manifest is manifest.json.
type Manifest struct {
	Format int            `json:"format"`
	Policy *policy.Policy `json:"policy"`
	Files  FilePlan       `json:"files"`
	Env    policy.Env     `json:"env"`
}

// FilePlan is the mount and Landlock plan. Its paths stay symbolic: how they nest
// is known only at launch, where [policy.Arrange] lays them over the machine.
type FilePlan struct {
	// Mounts each become a mount with flags, and a Landlock rule, for their rights.
	Mounts []policy.Grant `json:"mounts"`
	// Guards become masks and read-only mounts inside the others.
	Guards []policy.Guard `json:"guards"`
	// Programs is nil when Landlock lets every executable mount be executed.
	Programs []string `json:"programs,omitzero"`
}

// Cgroup is cgroup.json: cgroup v2 file names and their values. The value of
// io.max lacks its device, which the runner puts in front for each disk.
type Cgroup struct {
	Version int               `json:"version"`
	Files   map[string]string `json:"files"`
}
