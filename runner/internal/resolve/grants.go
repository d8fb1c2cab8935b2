package resolve

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// located is a grant and where it leads.
type located struct {
	policy.Grant
	at hostpath.Resolved
}

func (g located) String() string {
	if g.Origin.File == "" {
		return g.Rule()
	}
	return fmt.Sprintf("%s (%s)", g.Rule(), g.Origin)
}

// resolveGrants arranges the tree from the grants that hold on this machine.
func (p *Plan) resolveGrants() error {
	grants, err := p.layImage(p.request.Manifest.Files.Mounts)
	if err != nil {
		return err
	}
	var all []located
	for _, grant := range p.expandSystem(grants) {
		g := located{Grant: grant, at: hostpath.Resolved{Path: p.Layout.Expand(grant.Path)}}
		if grant.Backing == policy.BackedByHost || grant.Backing == policy.BackedByScratch || grant.Backing == policy.BackedByState {
			g.at = p.host.Resolve(g.at.Path)
		}
		p.know(g.at)
		all = append(all, g)
	}
	// Links are judged by all that the policy could write, whether or not it exists yet.
	p.Tree = policy.Arrange(p.Layout, plain(all), p.nearGuards(plain(all)))
	var kept []located
	made := dirsToMake(all)
	for _, g := range all {
		keep, err := p.judge(g, made[g.at.Path])
		if err != nil {
			return err
		} else if keep {
			kept = append(kept, g)
		}
	}
	for _, g := range kept {
		p.need(g.at)
		if err := p.create(g); err != nil {
			return err
		}
	}
	p.grants = plain(kept)
	p.Tree = policy.Arrange(p.Layout, p.grants, p.guards)
	return p.checkHome()
}

func plain(grants []located) []policy.Grant {
	list := make([]policy.Grant, len(grants))
	for i, g := range grants {
		list[i] = g.Grant
	}
	return list
}

// expandSystem replaces each glob of the system base by its matches.
func (p *Plan) expandSystem(grants []policy.Grant) []policy.Grant {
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

func (g located) toBeMade() bool {
	return g.Backing == policy.BackedByHost && g.at.Missing() && g.Rights.Has(policy.MayWrite) && g.Path.IsFolder()
}

// dirsToMake returns the missing write directories, and those above them.
func dirsToMake(grants []located) map[string]bool {
	made := map[string]bool{}
	for _, g := range grants {
		for abs := g.at.Path; g.toBeMade() && abs != "/"; abs = parentOf(abs) {
			made[abs] = true
		}
	}
	return made
}

// judge says whether a grant holds here. One that would reach further than it says
// refuses the run.
func (p *Plan) judge(g located, toBeMade bool) (keep bool, err error) {
	if g.Path.InWorkspace() && !policy.Within(g.at.Path, p.Layout.Workspace) {
		return false, fmt.Errorf("%s leads out of the workspace, to %s; remove the link, or grant that path by its own name", g, g.at.Path)
	}
	for _, link := range g.at.Links {
		if c := p.Tree.At(link.Path); c.Region().Backing != policy.BackedByHost || !c.Region().Rights.Has(policy.MayWrite) {
			continue
		}
		if g.System && g.Backing == policy.BackedByHost {
			return false, nil
		}
		return false, fmt.Errorf("%s is reached through the link %s, which this policy can rewrite; grant its target, %s, by that name", g, link.Path, g.at.Path)
	}
	switch {
	case g.Backing != policy.BackedByHost, denied(p.Tree.At(g.at.Path)):
		return true, nil
	case g.Rights.Has(policy.MayConnect) && g.at.Err == nil && g.at.Type != unix.S_IFSOCK:
		return false, fmt.Errorf("%s is not a socket; grant files and directories in the paths block", g)
	case g.at.Err == nil, g.at.Missing() && toBeMade:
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

// create makes a missing write directory.
func (p *Plan) create(g located) error {
	if g.Backing != policy.BackedByHost || g.at.Err == nil || p.Tree.At(g.at.Path).Guard() != nil {
		return nil
	}
	if err := p.makeDir(g.at.Path, 0o777); err != nil {
		return fmt.Errorf("cannot create %s: %w", g, err)
	}
	return nil
}

// makeDir makes a resolved path without following a link, which a workload that
// is running beside this launch could have put there.
func (p *Plan) makeDir(abs string, mode uint32) error {
	p.host.Forget()
	parent, err := hostpath.Open(unix.AT_FDCWD, filepath.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if os.IsNotExist(err) {
		if err = p.makeDir(filepath.Dir(abs), mode); err == nil {
			parent, err = hostpath.Open(unix.AT_FDCWD, filepath.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	if err := unix.Mkdirat(parent, filepath.Base(abs), mode); !os.IsExist(err) {
		return err
	}
	return nil
}

// checkHome refuses a grant that takes in the home directory here, and does not in the
// layout that lint assumes.
func (p *Plan) checkHome() error {
	if p.request.AllowHome {
		return nil
	}
	assumed := policy.AssumedLayout()
	i := slices.IndexFunc(p.grants, func(g policy.Grant) bool {
		return g.Backing == policy.BackedByHost && !g.System &&
			policy.Within(p.Layout.Home, p.Layout.Resolve(g.Path)) && !policy.Within(assumed.Home, assumed.Resolve(g.Path))
	})
	if i < 0 {
		return nil
	}
	return fmt.Errorf("%s covers the whole home directory (%s) here; run from a project's directory, name one with --workspace, or pass --allow-home",
		located{Grant: p.grants[i]}, p.Layout.Home)
}

// checkTests refuses a layout in which one of the policy's deny claims is false.
func (p *Plan) checkTests() error {
	source := p.request.Manifest.Policy
	assumed := source.Decider(policy.AssumedLayout())
	for _, test := range source.Tests {
		for _, claim := range test.Claims {
			if claim.Want != policy.Deny || claim.Access.Path == "" {
				continue
			}
			decision := p.Decider.Decide(claim.Access)
			// Landing in scratch, as a workspace of /tmp does, reaches nothing of the host's.
			if decision.Effect == policy.Deny || decision.Private && assumed.Decide(claim.Access).Effect == policy.Deny {
				decision = p.throughLinks(claim.Access)
			}
			if decision.Effect != policy.Deny {
				return fmt.Errorf("test %q (%s) says that %q is denied, but with the workspace at %s %s; change the policy or the workspace",
					test.Name, claim.Origin, claim.Access, p.Layout.Workspace, decision.Reason)
			}
		}
	}
	return nil
}

// throughLinks decides an access at the place that the host's links lead it to.
func (p *Plan) throughLinks(a policy.Access) policy.Decision {
	abs := p.Layout.Resolve(a.Path)
	at := p.host.Resolve(abs)
	// A guard on a link takes in its target.
	if at.Path != abs && a.Verb != policy.Delete && p.Tree.At(abs).Guard() == nil {
		a.Path = policy.Path(at.Path)
		if decision := p.Decider.Decide(a); decision.ReachesHost() && at.Path != "/dev/null" {
			return decision
		}
	}
	return policy.Decision{Effect: policy.Deny}
}
