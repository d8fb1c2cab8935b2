package mounts

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

// accountRights records the rights that a mount gives along with those it should.
func (p *Plan) accountRights() {
	l := p.ledger
	for _, m := range p.Mounts {
		if m.Kind == Blank || m.Kind == Bind && !ledger.Own(m.Region) {
			continue
		}
		origin := ledger.OriginOf(m.Region)
		if above, bound := p.bindOver(path.Dir(m.Path)); bound && above.Writable() && above.Path != path.Dir(m.Path) {
			l.Allows(export.Delete, "a directory above a mount can be renamed, and takes the mount along", origin, l.File(policy.Delete, path.Dir(m.Path)))
		}
		// The policy's own tree may differ from the plan's, which lacks some grants.
		rights := l.Decider.Tree().At(m.Path).Region().Rights
		if m.Kind == Bind && m.Writable() && !rights.Has(policy.MayDelete) {
			l.Allows(export.Delete, "a writable mount lets files be removed", origin, l.Inside(policy.Delete, m.Region)...)
		}
		socket := m.Kind == Bind && l.IsSocket(m.Region)
		if rights.Has(policy.MayRead) && !rights.Has(policy.MayExecute) && (m.Kind == Bind && p.target.BindsExecute || m.Kind == Scratch && p.target.ScratchExecutes) {
			l.Allows(export.Execute, "the mount cannot be made noexec", origin, l.Inside(policy.Exec, m.Region)...)
		}
		if m.Kind != Bind {
			continue
		}
		if socket {
			l.Allows(export.Sockets, ledger.Unchecked, origin, l.Inside(policy.Read, m.Region)...)
		} else {
			l.Allows(export.Sockets, "a mount does not stop a connection to a socket that lies in it", origin, l.Inside(policy.ConnectUnix, m.Region)...)
		}
		if p.target.Follows != "" {
			l.Links(m.Region, p.target.Follows)
		}
	}
	if p.target.Image && l.Policy.NoSystem {
		l.Allows(export.System, "system = false leaves the image readable", l.Policy.Origin, ledger.Accesses("read /usr/lib/os-release", "read /etc/passwd")...)
	}
}

// accountGuards lists what to mask. Every guard that has something to stop is a
// gap all the same, as no target watches for what appears later.
func (p *Plan) accountGuards() {
	l := p.ledger
	tops := make([]string, len(p.Mounts))
	for i, m := range p.Mounts {
		tops[i] = m.Path
	}
	for _, g := range l.Policy.Guards() {
		// A preset's guards, and the implicit ones, are about the host's files.
		authored := g.Why == "" && !g.Origin.FromPreset()
		open := func(abs string, right policy.Rights) bool {
			m, mounted := p.At(abs)
			if !mounted {
				shown := p.target.Image && !policy.Within(abs, l.Layout.Home) && !policy.Within(abs, l.Layout.Workspace)
				return authored && right == policy.MayRead && (shown || policy.Within(abs, "/proc") || policy.Within(abs, "/dev"))
			}
			return (m.Kind == Bind || m.Kind == Scratch && authored) && (right == policy.MayRead || m.Writable())
		}
		if feature := ledger.FeatureOf(g); feature == export.Globs {
			if witness, found := l.Breach(g, tops, open); found {
				l.Allows(feature, "a mount covers one path, and knows no globs", g.Origin, witness)
			}
			continue
		}
		// A mask is needed even where a stronger guard, which is a glob, is the gap.
		abs := l.Layout.Resolve(g.Path)
		if g.Kind == policy.PathDeny && open(abs, policy.MayRead) {
			p.Denied = append(p.Denied, abs)
			l.Allows(export.Deny, p.target.Masks, g.Origin, l.File(policy.Read, abs))
		} else if g.Kind == policy.PathProtect && open(abs, policy.MayWrite) {
			p.Protected = append(p.Protected, abs)
			l.Allows(export.Protect, p.target.Masks, g.Origin, l.File(policy.Write, abs))
		}
	}
	p.Denied = outermost(p.Denied, nil)
	p.Protected = outermost(p.Protected, p.Denied)
}

// outermost sorts paths, and drops those that lie in another, or in a hidden one.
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
