package resolve

import (
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// A dotfile manager such as GNU Stow makes ~/.aws/credentials a link into a checkout. Nothing inside the sandbox
// can look into a denied directory, so the supervisor finds such links.

// maxSearchedDirs bounds the search beneath one denied directory, which may be a browser's whole profile.
const maxSearchedDirs = 32

// denyLinkTargets adds a guard on each granted file that a link in a denied directory leads to.
func denyLinkTargets(p *planner) {
	before, reader := len(p.guards), new(hostpath.DirReader)
	if !slices.ContainsFunc(p.Tree.Regions(), isAuthorsGrant) {
		return
	}
	for _, guard := range p.guards[:before] {
		// A guard with a reason is on sbxc's own files.
		if _, globs := guard.Fixed(); !guard.Denies() || len(globs) > 0 || guard.Why != "" {
			continue
		}
		if at := p.resolveGuard(guard); at.IsDir() && denied(p.Tree.At(at.Path)) {
			for _, link := range linksBeneath(reader, at.Path) {
				denyTarget(p, guard, link)
			}
		}
	}
	if len(p.guards) > before {
		p.Tree = policy.Arrange(p.Layout, p.grants, p.guards)
	}
}

// isAuthorsGrant leaves out the system's files and the presets' toolchains, to which a denied virtual
// environment or a tool's plug-in directory links.
func isAuthorsGrant(region *policy.Region) bool {
	return region.Backing == policy.BackedByHost && slices.ContainsFunc(region.Grants, func(g *policy.Grant) bool {
		return !g.System && (!g.Origin.FromPreset() || g.Path.InWorkspace())
	})
}

// linksBeneath searches breadth first.
func linksBeneath(reader *hostpath.DirReader, top string) (links []string) {
	for dirs, i := []string{top}, 0; i < min(len(dirs), maxSearchedDirs); i++ {
		dir := dirs[i]
		// The workload, which has the same user, could not list it either.
		_ = reader.List(dir, func(name string, kind uint8) {
			if kind == unix.DT_DIR || kind == unix.DT_UNKNOWN {
				dirs = append(dirs, path.Join(dir, name))
			}
			if kind == unix.DT_LNK || kind == unix.DT_UNKNOWN {
				links = append(links, path.Join(dir, name))
			}
		})
	}
	return links
}

func denyTarget(p *planner, guard policy.Guard, link string) {
	target := p.host.Resolve(link).Path
	at := p.Tree.At(target)
	if denied(at) || !isAuthorsGrant(at.Region()) {
		return
	}
	if name := p.Layout.Abbreviate(link); policy.Within(p.Layout.Workspace, target) || at.Region().Path == target && p.host.Resolve(target).IsDir() {
		p.warn("the denied %s is a link to %s, which stays granted by that name", name, p.Layout.Abbreviate(target))
	} else {
		why := fmt.Sprintf("%s, through the link %s,", guard.Rule(), name)
		p.guards = append(p.guards, policy.Guard{Kind: policy.PathDeny, Path: policy.Path(target), Exact: true, Why: why, Origin: guard.Origin})
	}
}
