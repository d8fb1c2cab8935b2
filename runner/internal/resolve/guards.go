package resolve

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/policyguard"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

func (p *planner) resolveGuards() {
	p.guards = slices.Clone(p.request.Manifest.Files.Guards)
	for _, own := range append([]string{p.request.StateDir}, p.request.Deny...) {
		p.guards = append(p.guards, policy.DataGuard(policy.Path(own)))
	}
	for _, file := range p.request.Protect {
		p.guards = append(p.guards, policyguard.For(policy.Path(file)))
	}
	for _, guard := range p.guards {
		// An except entry follows no link.
		if guard.Kind != policy.PathExcept {
			addLinks(p.Layout, p.resolveGuard(guard))
		}
	}
}

// resolveGuard follows the part of a guard's path that has no wildcard.
func (p *Plan) resolveGuard(guard policy.Guard) hostpath.Resolved {
	if fixed, _ := guard.Fixed(); fixed != "" {
		// People link a history or settings file to /dev/null to disable it.
		if r := p.host.Resolve(p.Layout.Expand(fixed)); r.Path != "/dev/null" {
			return r
		}
	}
	return hostpath.Resolved{}
}

// nearGuards leaves out the guards that are neither beneath a grant nor above one. They
// change no mount, and a preset brings a hundred of them.
func (p *planner) nearGuards(grants []policy.Grant) []policy.Guard {
	// A path maps to true if it is a grant, and to false if it is only a parent of one.
	places := make(map[string]bool, 4*len(grants))
	for _, grant := range grants {
		for _, abs := range [...]string{p.Layout.Expand(grant.Path), p.Layout.Resolve(grant.Path)} {
			for places[abs] = true; abs != "/"; {
				abs = parentOf(abs)
				if _, known := places[abs]; !known {
					places[abs] = false
				}
			}
		}
	}
	near := func(abs string) bool {
		_, found := places[abs]
		for !found && abs != "/" {
			abs = parentOf(abs)
			found = places[abs]
		}
		return found
	}
	return slices.DeleteFunc(slices.Clone(p.guards), func(guard policy.Guard) bool {
		fixed, _ := guard.Fixed()
		return guard.Kind != policy.PathExcept && fixed != "" && !near(p.Layout.Expand(fixed)) && !near(p.Layout.Resolve(fixed))
	})
}

// parentOf is [filepath.Dir] for a path that is clean already.
func parentOf(abs string) string { return abs[:max(strings.LastIndexByte(abs, '/'), 1)] }

// listGuards sets the plan's Guards, if init needs them.
func (p *planner) listGuards() {
	source := p.request.Manifest.Policy
	git := p.describeGit()
	hasDiskQuota := !source.Quota(policy.QuotaDisk).Unlimited
	if brokerWrites := hasDiskQuota || source.Undo != nil || git != nil || p.request.Staged || writesToSharedDir(p.Layout, p.grants); brokerWrites || p.needsGuards() {
		p.Guards = &protocol.Guards{
			Layout: p.Layout, Grants: p.grants, Guards: p.nearGuards(p.grants), Sockets: p.request.MaskSockets,
			BrokerWrites: brokerWrites, BrokerState: hasDiskQuota || p.request.Staged, Git: git, ExceptedSockets: p.exceptedSockets(),
		}
		if dir := RunnerDir(p.Tree); dir != "" && p.Guards.HasBlank() {
			p.Files.Mounts = append(p.Files.Mounts, protocol.Mount{Path: dir + "/git", Backing: policy.BackedByNothing, Rights: policy.MayRead})
			p.Guards.GitSettings = dir + "/git/config"
		}
	}
}

// writesToSharedDir reports whether a write grant has the setgid bit. Programs keep that bit when they change
// the mode of a directory, which only the write broker can allow.
func writesToSharedDir(layout policy.Layout, grants []policy.Grant) bool {
	return slices.ContainsFunc(grants, func(g policy.Grant) bool {
		var stat unix.Stat_t
		return g.Backing == policy.BackedByHost && !g.System && g.Rights.Has(policy.MayWrite) &&
			unix.Stat(layout.Resolve(g.Path), &stat) == nil && stat.Mode&(unix.S_IFMT|unix.S_ISGID) == unix.S_IFDIR|unix.S_ISGID
	})
}

// describeGit returns nil unless git's rules apply, and the workload can write to the host. Any write grant
// counts, because git's configuration can lead into it.
func (p *planner) describeGit() *protocol.Git {
	source := p.request.Manifest.Policy
	git := &protocol.Git{Capabilities: source.Capabilities, Egress: source.Egress, Blocked: source.Network.Deny}
	for _, guard := range p.guards {
		if guard.Kind == policy.PathGit {
			git.Roots = append(git.Roots, p.Layout.Resolve(guard.Path))
		}
	}
	if git.Roots == nil || !p.writesToHost() {
		return nil
	}
	return git
}

// needsGuards reports whether init has anything to mask, protect or pin.
func (p *planner) needsGuards() bool {
	for _, region := range p.Tree.Regions() {
		if above := region.Parent; above != nil && above.Rights.Has(policy.MayWrite) && (above.Backing != policy.BackedByScratch || parentOf(region.Path) != above.Path) {
			return true
		}
		if p.request.MaskSockets && region.Backing == policy.BackedByHost && !region.Grants[0].System {
			return true
		}
	}
	return slices.ContainsFunc(p.guards, func(guard policy.Guard) bool {
		fixed, globs := guard.Fixed()
		if guard.Kind == policy.PathExcept {
			return false
		} else if len(globs) > 0 {
			return true
		}
		return slices.ContainsFunc([]string{p.Layout.Expand(fixed), p.Layout.Resolve(fixed)}, func(abs string) bool {
			if guard.Kind == policy.PathApprove || guard.Kind == policy.PathGit {
				return true
			}
			rights := p.Tree.At(filepath.Dir(abs)).Region().Rights
			return rights.Has(policy.MayWrite) || guard.Denies() && rights != 0
		})
	})
}

// HasGuardedWrites reports whether a guard may apply in a writable grant of the host's files.
func (p *Plan) HasGuardedWrites() bool { return p.Guards != nil && p.writesToHost() }

func (p *Plan) writesToHost() bool {
	return slices.ContainsFunc(p.Tree.Regions(), func(r *policy.Region) bool {
		return r.Backing == policy.BackedByHost && r.Rights.Has(policy.MayWrite) && !r.Grants[0].System
	})
}
