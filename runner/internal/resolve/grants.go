package resolve

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// resolvedGrant is a grant and where its path leads.
type resolvedGrant struct {
	policy.Grant
	at hostpath.Resolved
}

func (g resolvedGrant) String() string {
	if g.Origin.File == "" {
		return g.Rule()
	}
	return fmt.Sprintf("%s (%s)", g.Rule(), g.Origin)
}

// resolveGrants builds the tree from the grants that apply on this machine.
func (p *planner) resolveGrants() error {
	grants, err := p.applyImage(p.request.Manifest.Files.Mounts)
	if err != nil {
		return err
	}
	var all []resolvedGrant
	for _, grant := range expandSystemGlobs(grants) {
		g := p.resolveGrant(grant)
		addLinks(p.Layout, g.at)
		all = append(all, g)
	}
	// Links are judged by all that the policy could write, whether or not it exists yet.
	p.Tree = policy.Arrange(p.Layout, grantsOf(all), p.nearGuards(grantsOf(all)))
	links, created := newLinkChecker(p.Layout, p.Tree, all), dirsToCreate(all)
	var kept []resolvedGrant
	for _, g := range all {
		verdict, err := links.check(g)
		present := false
		if err == nil && verdict != dropped {
			present, err = p.checkTarget(g, created[g.at.Path])
		}
		if err == nil && present {
			p.requireLinks(g.at)
			err = p.planGrantDir(g)
		}
		if err != nil {
			return err
		} else if present && verdict == applies {
			kept = append(kept, g)
		}
	}
	p.grants = grantsOf(kept)
	p.Tree = policy.Arrange(p.Layout, p.grants, p.guards)
	return nil
}

// planGrantDir plans the directory of a write grant that is missing.
func (p *planner) planGrantDir(g resolvedGrant) error {
	if g.Backing != policy.BackedByHost || g.at.Err == nil || p.Tree.At(g.at.Path).Guard() != nil {
		return nil
	}
	return p.planDir(g.at.Path, 0o777, fmt.Sprintf("cannot create %s", g))
}

func (p *Plan) resolveGrant(grant policy.Grant) resolvedGrant {
	g := resolvedGrant{Grant: grant, at: hostpath.Resolved{Path: p.Layout.Expand(grant.Path)}}
	if grant.Backing == policy.BackedByHost || grant.Backing == policy.BackedByScratch || grant.Backing == policy.BackedByState {
		g.at = p.host.Resolve(g.at.Path)
	}
	return g
}

func grantsOf(grants []resolvedGrant) []policy.Grant {
	list := make([]policy.Grant, len(grants))
	for i, g := range grants {
		list[i] = g.Grant
	}
	return list
}

// expandSystemGlobs replaces each glob of the system base by its matches.
func expandSystemGlobs(grants []policy.Grant) []policy.Grant {
	expanded := make([]policy.Grant, 0, len(grants))
	for _, grant := range grants {
		if !grant.System || !grant.Path.IsGlob() {
			expanded = append(expanded, grant)
			continue
		}
		matches, _ := filepath.Glob(string(grant.Path))
		for _, match := range matches {
			grant.Path = policy.Path(match)
			expanded = append(expanded, grant)
		}
	}
	return expanded
}

// dirsToCreate returns the write directories that are missing, and their parents.
func dirsToCreate(grants []resolvedGrant) map[string]bool {
	dirs := map[string]bool{}
	for _, g := range grants {
		if g.Backing == policy.BackedByHost && g.at.Missing() && g.Rights.Has(policy.MayWrite) && g.Path.IsFolder() {
			for abs := g.at.Path; abs != "/"; abs = parentOf(abs) {
				dirs[abs] = true
			}
		}
	}
	return dirs
}

// checkTarget reports whether a grant has something to show. It warns of one that has not.
func (p *planner) checkTarget(g resolvedGrant, willBeCreated bool) (keep bool, err error) {
	switch {
	case g.Backing != policy.BackedByHost, denied(p.Tree.At(g.at.Path)):
		return true, nil
	case g.Rights.Has(policy.MayConnect) && g.at.Err == nil && g.at.Type != unix.S_IFSOCK:
		return false, fmt.Errorf("%s is not a socket; grant files and directories in the paths block", g)
	case g.at.Err == nil, g.at.Missing() && willBeCreated:
		return true, nil
	case g.System || g.Origin.FromPreset():
	case g.at.Missing() && g.Rights.Has(policy.MayWrite):
		p.warn("%s is skipped: it does not exist; end it with / to have a directory made", g)
	case g.at.Missing():
		p.warn("%s is skipped: it does not exist", g)
	default:
		p.warn("%s is skipped: %v", g, g.at.Err)
	}
	return false, nil
}
