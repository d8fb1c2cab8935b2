package resolve

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/internal/base/gitpath"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// gitGuardsTarget reports whether an access writes to a hook or a setting that is a link, or is in a linked
// git or hooks directory. Git's rules follow such links, so they hold at the target, which the Decider does not know.
func (p *Plan) gitGuardsTarget(a policy.Access) bool {
	if a.Verb != policy.Write {
		return false
	}
	abs := p.Layout.Expand(a.Path)
	links := p.host.Resolve(abs).Links
	if len(links) == 0 {
		return false
	}
	return slices.ContainsFunc(p.guards, func(guard policy.Guard) bool {
		root := p.Layout.Resolve(guard.Path)
		// A repository in an excepted tree is not surveyed at launch.
		if guard.Kind != policy.PathGit || !policy.Within(abs, root) || !policy.Within(links[0].Path, root) || p.Tree.At(path.Dir(links[0].Path)).Excepted() {
			return false
		}
		place := func(abs string) gitpath.Place { return gitpath.Classify(abs[len(root):]) }
		isFollowed := func(abs string) bool {
			at := place(abs)
			return at.Kind >= gitpath.Config && place(path.Dir(abs)).Kind != gitpath.Hook || at.Top && at.Kind == gitpath.DotGit
		}
		// The rules never freeze a whole root.
		holdsRoot := func(link hostpath.Link) bool { return policy.Within(root, link.Target) }
		return isFollowed(abs) && isFollowed(links[0].Path) && !slices.ContainsFunc(links, holdsRoot)
	})
}
