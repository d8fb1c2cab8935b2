package apparmor

import (
	"path"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

const fileRights = policy.MayRead | policy.MayWrite | policy.MayExecute

// files allows each region. AppArmor's rules add up, and a deny beats them all, so
// a region with fewer rights than the one around it takes a deny.
func (a *profile) files() {
	a.section("Files")
	// allowed holds what the rules so far allow in each region, and denied what they take back.
	allowed, denied := map[*policy.Region]policy.Rights{}, map[*policy.Region]policy.Rights{}
	var open []*policy.Region
	for _, r := range a.Decider.Tree().Regions() {
		rights, pattern := a.rightsOf(r), tree(literal(r.Path))
		if !ledger.Own(r) && len(r.Grants) > 0 && r.Grants[0].Path.IsGlob() {
			pattern = tree(starred(r.Path))
		}
		allowed[r], denied[r] = allowed[r.Parent]|rights, denied[r.Parent]
		if excess := allowed[r] &^ rights &^ denied[r]; excess != 0 && a.hides(r) {
			denied[r] |= excess
			a.rule("deny " + pattern + " " + letters(excess, "x"))
		} else if excess != 0 && r.Path != "/dev" {
			a.Allows(export.System, "a grant above it gives more there than sbxc would", ledger.OriginOf(r.Parent), a.File(policy.Read, r.Path), a.File(policy.Write, r.Path))
		}
		if lost := denied[r] & rights; lost != 0 && ledger.Own(r) {
			a.Loss(export.Paths, "it lies in a directory that a deny rule must hide", ledger.OriginOf(r), lost.String()+" "+string(a.Layout.Abbreviate(r.Path)))
		}
		if rights != 0 {
			open = append(open, r)
			a.allow(r, pattern, rights)
		}
	}
	for _, socket := range a.Policy.Network.Sockets {
		if abs := a.Layout.Resolve(socket.Path); !a.Denies(a.File(policy.ConnectUnix, abs)) {
			a.rule(literal(abs) + " rw")
			a.Allows(export.Sockets, ledger.Unchecked, socket.Origin, a.File(policy.Write, abs), a.File(policy.Delete, abs))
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

// hides reports whether a region stands for the absence of the host's files. The
// others are the kernel's, or made up, and no program runs without them.
func (a *profile) hides(r *policy.Region) bool {
	return r.Private() || r.Backing == policy.BackedByHost || r.Backing == policy.BackedByNothing && r.Path != "/dev"
}

// rightsOf returns what to allow on the host's files in a region.
func (a *profile) rightsOf(r *policy.Region) policy.Rights {
	rights, origin := r.Rights&fileRights, ledger.OriginOf(r)
	switch {
	case r.Backing == policy.BackedByHost:
		return rights
	case r.Backing == policy.BackedByScratch && !ledger.Own(r) && !policy.Within(r.Path, a.Layout.Home):
		a.Allows(export.Scratch, "nothing is private, so the user's own files in the host's directory stand in", origin, a.File(policy.Read, r.Path, ledger.Example))
		return rights
	case r.Private():
		feature := map[policy.Backing]export.Feature{policy.BackedByScratch: export.Scratch, policy.BackedByState: export.State}[r.Backing]
		a.Refuses(feature, "nothing is private, and the host's directory stays closed", origin, a.File(policy.Write, r.Path, ledger.Example))
		return 0
	case r.Backing == policy.BackedByRunner && !policy.Within(r.Path, "/dev"):
		a.Allows(export.System, "the host's own file shows where sbxc makes one up", origin, a.File(policy.Read, r.Path))
	case r.Backing == policy.BackedByPts:
		a.Allows(export.System, "the user's other terminals can be opened", origin, a.File(policy.Write, r.Path, "0"))
	case r.Backing == policy.BackedByProc, r.Backing == policy.BackedByCgroup:
		a.Allows(export.System, "the host's own file system shows where sbxc mounts a private one", origin, a.File(policy.Read, r.Path))
	case r.Path != "/dev/ptmx":
		// The rest of /dev is the host's console, and links that AppArmor never sees.
		return 0
	}
	return rights
}

func (a *profile) allow(r *policy.Region, pattern string, rights policy.Rights) {
	owner, execute, origin := "", "ix", ledger.OriginOf(r)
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
	a.rule(owner + pattern + " " + letters(rights, execute))
	if r.Backing != policy.BackedByHost || !ledger.Own(r) || !rights.Has(policy.MayWrite) {
		return
	}
	if !r.Rights.Has(policy.MayDelete) {
		a.Allows(export.Delete, "the right to write is also the right to remove", origin, a.Inside(policy.Delete, r)...)
	}
	a.Allows(export.Sockets, "the right to write is also the right to connect", origin, a.Inside(policy.ConnectUnix, r)...)
}

// letters spells rights. execute is ix in an allow, x in a deny, or empty if code
// may only be mapped.
func letters(rights policy.Rights, execute string) (text string) {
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

// programs lets each listed file start, in every directory that may be executed.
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
	a.Note("AppArmor judges a program by the file that its links lead to, so list that name in programs too")
}
