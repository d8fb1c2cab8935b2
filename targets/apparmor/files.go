package apparmor

import (
	"path"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

const fileRights = policy.MayRead | policy.MayWrite | policy.MayExecute

// files writes an allow rule for each region. AppArmor's allow rules are additive and a
// deny rule overrides them all, so a region with fewer rights than its parent needs a deny
// rule.
func (a *profile) files() {
	a.section("Files")
	// allowed has the rights that the rules so far allow in each region, and denied has
	// the rights that they deny.
	allowed, denied := map[*policy.Region]policy.Rights{}, map[*policy.Region]policy.Rights{}
	var open []*policy.Region
	for _, r := range a.Decider.Tree().Regions() {
		rights, pattern := a.rightsOf(r), tree(literal(r.Path))
		if !gaps.FromPolicy(r) && len(r.Grants) > 0 && r.Grants[0].Path.IsGlob() {
			pattern = tree(starPattern(r.Path))
		}
		allowed[r], denied[r] = allowed[r.Parent]|rights, denied[r.Parent]
		if excess := allowed[r] &^ rights &^ denied[r]; excess != 0 && a.deniable(r) {
			denied[r] |= excess
			a.rule("deny " + pattern + " " + permissions(excess, "x"))
		} else if excess != 0 && r.Path != "/dev" {
			a.GapIfDenied(export.System, "a grant on a parent directory allows more there than sbxc does", gaps.OriginOf(r.Parent), a.File(policy.Read, r.Path), a.File(policy.Write, r.Path))
		}
		if lost := denied[r] & rights; lost != 0 && gaps.FromPolicy(r) {
			a.Loss(export.Paths, "the path is inside a directory that a deny rule must hide", gaps.OriginOf(r), lost.String()+" "+string(a.Layout.Abbreviate(r.Path)))
		}
		if rights != 0 {
			open = append(open, r)
			a.allow(r, pattern, rights)
		}
	}
	for _, socket := range a.Policy.Network.Sockets {
		if abs := a.Layout.Resolve(socket.Path); !a.Denies(a.File(policy.ConnectUnix, abs)) {
			a.rule(literal(abs) + " rw")
			a.GapIfDenied(export.Sockets, gaps.SocketTypeUnchecked, socket.Origin, a.File(policy.Write, abs), a.File(policy.Delete, abs))
		}
	}
	a.programs()
	a.guards(open, func(abs string) policy.Rights {
		r := a.Decider.Tree().At(abs).Region()
		for _, known := allowed[r]; !known && r != nil; _, known = allowed[r] {
			r = r.Parent
		}
		return allowed[r] &^ denied[r]
	})
}

// deniable reports whether a deny rule may enforce a region's rights. The other regions are
// kernel file systems or files that sbxc generates, and no program runs without them.
func (a *profile) deniable(r *policy.Region) bool {
	return r.Private() || r.Backing == policy.BackedByHost || r.Backing == policy.BackedByNothing && r.Path != "/dev"
}

// rightsOf returns the rights to allow on the host's files in a region.
func (a *profile) rightsOf(r *policy.Region) policy.Rights {
	rights, origin := r.Rights&fileRights, gaps.OriginOf(r)
	switch {
	case r.Backing == policy.BackedByHost:
		return rights
	case r.Backing == policy.BackedByScratch && !gaps.FromPolicy(r) && !policy.Within(r.Path, a.Layout.Home):
		a.GapIfDenied(export.Scratch, "there is no private scratch, so the workload uses the user's own files in the host's directory", origin, a.File(policy.Read, r.Path, gaps.Example))
		return rights
	case r.Private():
		a.LossIfAllowed(gaps.PrivateFeature(r), gaps.NoPrivateDirectories, origin, a.File(policy.Write, r.Path, gaps.Example))
		return 0
	case r.Backing == policy.BackedByRunner && !policy.Within(r.Path, "/dev"):
		a.GapIfDenied(export.System, gaps.HostFileVisible, origin, a.File(policy.Read, r.Path))
	case r.Backing == policy.BackedByPts:
		a.GapIfDenied(export.System, "the user's other terminals can be opened", origin, a.File(policy.Write, r.Path, "0"))
	case r.Backing == policy.BackedByProc, r.Backing == policy.BackedByCgroup:
		a.GapIfDenied(export.System, "the host's file system is visible where sbxc mounts a private one", origin, a.File(policy.Read, r.Path))
	case r.Path != "/dev/ptmx":
		// The rest of /dev is the host's console, and symbolic links, which AppArmor does
		// not mediate.
		return 0
	}
	return rights
}

func (a *profile) allow(r *policy.Region, pattern string, rights policy.Rights) {
	owner, execute, origin := "", "ix", gaps.OriginOf(r)
	if r.Private() || r.Backing == policy.BackedByPts {
		owner = "owner "
		a.rule(literal(r.Path) + "/ r")
	}
	if a.Policy.Programs != nil {
		execute = ""
	}
	if a.Policy.Programs != nil && a.Decider.Tree().IsBinFolder(r) {
		a.rule(literal(r.Path) + "/ r")
		return
	}
	a.rule(owner + pattern + " " + permissions(rights, execute))
	if r.Backing != policy.BackedByHost || !gaps.FromPolicy(r) || !rights.Has(policy.MayWrite) {
		return
	}
	if !r.Rights.Has(policy.MayDelete) {
		a.GapIfDenied(export.Delete, "write permission also allows deletion", origin, a.Inside(policy.Delete, r)...)
	}
	a.GapIfDenied(export.Sockets, "write permission also allows connecting to a socket", origin, a.Inside(policy.ConnectUnix, r)...)
}

// permissions formats rights as AppArmor permissions. execute is "ix" in an allow rule, "x" in
// a deny rule, or empty if code may only be mapped.
func permissions(rights policy.Rights, execute string) (text string) {
	if rights.Has(policy.MayRead) {
		text += "rk"
	}
	if rights.Has(policy.MayWrite) {
		text += "wl"
	}
	if rights.Has(policy.MayExecute) {
		text += "m" + execute
	}
	return text
}

// programs allows each listed program to be executed from any executable directory.
func (a *profile) programs() {
	if len(a.Policy.Programs) == 0 {
		return
	}
	a.section("Programs")
	for _, program := range a.Policy.Programs {
		if strings.Contains(program.Name, "/") {
			if abs := a.Layout.Resolve(policy.Path(program.Name)); a.Decider.Decide(a.File(policy.Exec, abs)).ReachesHost() {
				a.rule(literal(abs) + " rmix")
			}
			continue
		}
		for _, r := range a.Decider.Tree().Regions() {
			if r.Backing != policy.BackedByHost || !r.Rights.Has(policy.MayExecute) {
				continue
			} else if path.Base(r.Path) == program.Name {
				a.rule(literal(r.Path) + " rmix")
			}
			a.rule(literal(r.Path) + "/{,**/}" + literal(program.Name) + " rmix")
		}
	}
	a.Note("AppArmor checks a program by the target of its symbolic links, so list the target's name in programs too")
}
