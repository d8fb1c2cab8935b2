package runner

import (
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// Resolution is a policy as it applies on this machine, with its links followed.
type Resolution struct {
	// Decider answers for the sandbox. It lacks the grants whose paths do not exist here.
	Decider *policy.Decider
	// Layout has the real paths of the home directory and the workspace, and the links on
	// the policy's paths.
	Layout policy.Layout
	// Mounts lists each mount after its parent. A launch adds the runner's own, such as the
	// egress proxy's certificates and the masks of denied files.
	Mounts []Mount
	// Warnings describe the entries of the policy that have no effect here.
	Warnings []string

	plan *resolve.Plan
}

// Mount is one mount of a sandbox's file tree.
type Mount struct {
	Path    string
	Backing policy.Backing
	Rights  policy.Rights
	// Source is the host's path behind a host or state mount.
	Source string
}

func newResolution(plan *resolve.Plan) *Resolution {
	r := &Resolution{Decider: plan.Decider, Layout: plan.Layout, Warnings: plan.Warnings, plan: plan}
	for _, m := range plan.Files.Mounts {
		r.Mounts = append(r.Mounts, Mount{Path: m.Path, Backing: m.Backing, Rights: m.Rights, Source: m.Source})
	}
	return r
}

// FollowLinks returns a file access with its path replaced by the one that it leads to in the
// sandbox. The Decider alone knows only the links on the policy's own paths. It must not be
// called concurrently.
func (r *Resolution) FollowLinks(access policy.Access) policy.Access {
	return r.plan.FollowLinks(access)
}

// ResolveBoundary lays a boundary over the same machine, and returns the last two arguments
// for [policy.Exceeds]. The layout knows the links of both policies. The boundary loses each
// grant that a link in the workspace, or a link that it can rewrite, would widen. It must not be called concurrently.
func (r *Resolution) ResolveBoundary(boundary *policy.Policy) (*policy.Policy, policy.Layout) {
	return r.plan.Boundary(boundary)
}
