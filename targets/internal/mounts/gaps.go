package mounts

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// recordRights records the rights that mounts allow beyond the policy's.
func (p *Plan) recordRights() {
	rec := p.recorder
	for _, m := range p.Mounts {
		if m.Kind == Blank || m.Kind == Bind && !gaps.FromPolicy(m.Region) {
			continue
		}
		origin := gaps.OriginOf(m.Region)
		if above, bound := p.bindOver(path.Dir(m.Path)); bound && above.Writable() && above.Path != path.Dir(m.Path) {
			rec.GapIfDenied(export.Delete, "a directory above a mount can be renamed, which moves the mount too", origin, rec.File(policy.Delete, path.Dir(m.Path)))
		}
		// The policy's own tree may differ from the plan's, which omits some grants.
		rights := rec.Decider.Tree().At(m.Path).Region().Rights
		if m.Kind == Bind && m.Writable() && !rights.Has(policy.MayDelete) {
			rec.GapIfDenied(export.Delete, "a writable mount lets files be removed", origin, rec.Inside(policy.Delete, m.Region)...)
		}
		socket := m.Kind == Bind && rec.IsSocket(m.Region)
		if rights.Has(policy.MayRead) && !rights.Has(policy.MayExecute) && (m.Kind == Bind && p.target.BindsExecute || m.Kind == Scratch && p.target.ScratchExecutes) {
			rec.GapIfDenied(export.Execute, "the mount cannot be made noexec", origin, rec.Inside(policy.Exec, m.Region)...)
		}
		if m.Kind != Bind {
			continue
		}
		if socket {
			rec.GapIfDenied(export.Sockets, gaps.SocketTypeUnchecked, origin, rec.Inside(policy.Read, m.Region)...)
		} else {
			rec.GapIfDenied(export.Sockets, "a mount does not prevent connections to the sockets inside it", origin, rec.Inside(policy.ConnectUnix, m.Region)...)
		}
		if p.target.LinkGap != "" {
			rec.LinkAtGrant(m.Region, p.target.LinkGap)
		}
	}
	if p.target.Image && rec.Policy.NoSystem {
		rec.GapIfDenied(export.System, "system = false leaves the image readable", rec.Policy.Origin, gaps.Accesses("read /usr/lib/os-release", "read /etc/passwd")...)
	}
}

// recordGuards lists the paths to mask. Every guard that restricts something is still a
// gap, because no target watches for files that appear after launch.
func (p *Plan) recordGuards() {
	rec := p.recorder
	roots := make([]string, len(p.Mounts))
	for i, m := range p.Mounts {
		roots[i] = m.Path
	}
	for _, g := range rec.Guards() {
		// Guards from presets, and implicit guards, apply only to the host's files.
		explicit := g.Why == "" && !g.Origin.FromPreset()
		open := func(abs string, right policy.Rights) bool {
			m, mounted := p.At(abs)
			if !mounted {
				shown := p.target.Image && !policy.Within(abs, rec.Layout.Home) && !policy.Within(abs, rec.Layout.Workspace)
				return explicit && right == policy.MayRead && (shown || policy.Within(abs, "/proc") || policy.Within(abs, "/dev"))
			}
			return (m.Kind == Bind || m.Kind == Scratch && explicit) && (right == policy.MayRead || m.Writable())
		}
		if gaps.FeatureOf(g) == export.Globs {
			rec.GlobGap(g, "a mount covers one path, and does not support globs", roots, open)
			continue
		}
		// The path needs a mask even if the gap is reported for a stronger glob guard.
		abs := rec.Layout.Resolve(g.Path)
		if g.Kind == policy.PathDeny && open(abs, policy.MayRead) {
			p.Denied = append(p.Denied, abs)
			rec.GapIfDenied(export.Deny, p.target.MaskGap, g.Origin, rec.File(policy.Read, abs))
		} else if g.Kind == policy.PathProtect && open(abs, policy.MayWrite) {
			p.Protected = append(p.Protected, abs)
			rec.GapIfDenied(export.Protect, p.target.MaskGap, g.Origin, rec.File(policy.Write, abs))
		}
	}
	p.Denied = outermost(p.Denied, nil)
	p.Protected = outermost(p.Protected, p.Denied)
}

// outermost sorts paths, and drops those that are inside another of them or inside a hidden path.
func outermost(paths, hidden []string) []string {
	covered := &Plan{byPath: map[string]Mount{}}
	for _, abs := range hidden {
		covered.byPath[abs] = Mount{}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(abs string) bool {
		_, inside := covered.At(abs)
		covered.byPath[abs] = Mount{}
		return inside || abs == "/"
	})
}
