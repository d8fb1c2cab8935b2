package resolve

import (
	"fmt"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// linkVerdict says what becomes of a grant once its links are known.
type linkVerdict int

const (
	// applies means that the grant applies to the target of its path.
	applies linkVerdict = iota
	// onlyLinks means that other grants allow the target already. The sandbox gets the links,
	// so that the grant's path works, and no rights from the grant.
	onlyLinks
	// dropped means that the grant is left out.
	dropped
)

// linkChecker keeps links from widening grants. Two kinds of link are not trusted: those in
// the workspace, which a clone chooses, and those that the policy can rewrite, which an
// earlier run may have chosen. The user's other links, such as a dotfile manager's, are.
type linkChecker struct {
	layout policy.Layout
	// tree holds every grant. direct holds those that pass through no untrusted link.
	tree   *policy.Tree
	direct func() *policy.Tree
}

func newLinkChecker(layout policy.Layout, tree *policy.Tree, grants []resolvedGrant) *linkChecker {
	c := &linkChecker{layout: layout, tree: tree}
	c.direct = sync.OnceValue(func() *policy.Tree {
		return policy.Arrange(layout, grantsOf(slices.DeleteFunc(slices.Clone(grants), c.untrusted)), nil)
	})
	return c
}

// check judges a grant by its links. The error says how it would allow more than it says.
func (c *linkChecker) check(g resolvedGrant) (linkVerdict, error) {
	inWorkspace, rewritable := c.workspaceLink(g), c.rewritableLink(g)
	switch {
	case inWorkspace != nil && c.allowsTarget(g):
		return onlyLinks, nil
	case g.Path.InWorkspace() && !policy.Within(g.at.Path, c.layout.Workspace):
		return dropped, fmt.Errorf("%s leads out of the workspace, to %s; remove the link, or grant that path by its own name", g, g.at.Path)
	case rewritable != nil && g.System && g.Backing == policy.BackedByHost:
		return dropped, nil
	// Scratch shows none of the host's files, and needs no mount point where a directory exists.
	case rewritable != nil && g.System && g.at.IsDir():
		return applies, nil
	case rewritable != nil:
		return dropped, fmt.Errorf("%s is reached through the link %s, which this policy can rewrite; grant its target, %s, by that name", g, rewritable.Path, g.at.Path)
	case inWorkspace != nil:
		return dropped, fmt.Errorf("%s leads through the workspace's link %s to %s, which the policy does not grant in the same way; remove the link, or grant that path by its own name",
			g, c.layout.Abbreviate(inWorkspace.Path), c.layout.Abbreviate(g.at.Path))
	}
	return applies, nil
}

func (c *linkChecker) untrusted(g resolvedGrant) bool {
	return c.workspaceLink(g) != nil || c.rewritableLink(g) != nil
}

// workspaceLink returns the first link on a grant's path that is in the workspace. A
// workspace that contains the home directory is no clone, so there only ./ paths count.
func (c *linkChecker) workspaceLink(g resolvedGrant) *hostpath.Link {
	if g.System || !g.Path.InWorkspace() && policy.Within(c.layout.Home, c.layout.Workspace) {
		return nil
	}
	return firstLink(g, func(link string) bool { return policy.Within(link, c.layout.Workspace) })
}

func (c *linkChecker) rewritableLink(g resolvedGrant) *hostpath.Link {
	return firstLink(g, func(link string) bool {
		region := c.tree.At(link).Region()
		return region.Backing == policy.BackedByHost && region.Rights.Has(policy.MayWrite)
	})
}

func firstLink(g resolvedGrant, matches func(path string) bool) *hostpath.Link {
	if i := slices.IndexFunc(g.at.Links, func(link hostpath.Link) bool { return matches(link.Path) }); i >= 0 {
		return &g.at.Links[i]
	}
	return nil
}

// allowsTarget reports whether the policy gives a grant's rights to its target by the
// target's own name. The right to delete comes from a capability and not from a grant.
func (c *linkChecker) allowsTarget(g resolvedGrant) bool {
	region := c.direct().At(g.at.Path).Region()
	return region.Backing == g.Backing && region.Rights.Has(g.Rights&^policy.MayDelete)
}

// FollowLinks returns the access that the kernel would make for a file access: the path's
// links are followed, as far as they exist in the sandbox.
func (p *Plan) FollowLinks(a policy.Access) policy.Access {
	if a.Verb != policy.Read && a.Verb != policy.Write && a.Verb != policy.Delete {
		return a
	}
	abs := p.Layout.Resolve(a.Path)
	at := p.host.Reach(abs, a.Verb == policy.Delete)
	if len(at.Links) == 0 || p.gitGuardsTarget(a) || slices.ContainsFunc(at.Links, func(link hostpath.Link) bool {
		c := p.Tree.At(link.Path)
		return c.Guard() != nil && (denied(c) || a.Verb != policy.Read) || c.Region().Backing != policy.BackedByHost
	}) {
		return a
	}
	a.Path = p.Layout.Abbreviate(at.Path)
	return a
}
