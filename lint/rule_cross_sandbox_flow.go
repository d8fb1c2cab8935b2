package lint

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var crossSandboxFlow = rule{
	Rule: Rule{
		Name:     "cross-sandbox-flow",
		Severity: High,
		Summary:  "Writes what a stronger policy of the set executes.",
		Why:      "Code planted by the one runs with the other's secrets, hosts and files, so the weaker policy has them too.",
		Fix:      "Keep the directory that one writes apart from the directory that the other executes.",
	},
	check: checkCrossSandboxFlow,
}

// power is something worth taking that a policy has.
type power struct {
	access policy.Access
	owner  *reach
	// presumed says that only a preset makes the owner execute the path. A preset
	// names the whole workspace, which says little of any one directory in it.
	presumed bool
}

// executed is a path that policies of the set execute, with their distinct powers.
type executed struct {
	abs    string
	powers []power
}

func (r *reach) findPowers() []policy.Access {
	var powers []policy.Access
	for i := range r.policy.Secrets {
		witness, _ := r.sending(&r.policy.Secrets[i])
		powers = append(powers, witness)
	}
	for _, o := range r.outlets {
		powers = append(powers, o.connect(o.host))
	}
	for _, g := range r.granting(policy.MayConnect) {
		powers = append(powers, r.witness(policy.ConnectUnix, g))
	}
	for _, g := range r.granting(policy.MayWrite) {
		powers = append(powers, r.witness(policy.Write, g))
	}
	for _, e := range r.survey(&credentialStores, policy.Read).exposures {
		powers = append(powers, e.witness)
	}
	powers = slices.DeleteFunc(powers, func(a policy.Access) bool { return a.Verb == "" })
	// The cut keeps a huge policy from costing the square of its size.
	return powers[:min(len(powers), 64)]
}

// scopeOf says which policies share a path. Those in one directory are taken to run
// in one workspace, and all of them on one machine.
func (r *reach) scopeOf(g *hostGrant) string {
	if g.Path.InWorkspace() {
		return path.Dir(r.File)
	}
	return ""
}

// indexExecuted lists the executed paths of each scope, sorted.
func (s *set) indexExecuted() map[string][]executed {
	type location struct{ scope, abs string }
	type held struct {
		location
		access   policy.Access
		presumed bool
	}
	powersAt, seen := map[location][]power{}, map[held]bool{}
	for _, member := range s.members {
		for _, g := range member.granting(policy.MayExecute) {
			at := location{member.scopeOf(g), g.abs}
			// What only a preset executes outside the workspace is a toolchain, which
			// host-executed-write covers.
			if g.Origin.FromPreset() && at.scope == "" {
				continue
			}
			for _, access := range member.powers {
				if key := (held{at, access, g.Origin.FromPreset()}); !seen[key] {
					seen[key] = true
					powersAt[at] = append(powersAt[at], power{access, member, key.presumed})
				}
			}
		}
	}
	index := map[string][]executed{}
	for at, powers := range powersAt {
		index[at.scope] = append(index[at.scope], executed{at.abs, powers})
	}
	for _, list := range index {
		slices.SortFunc(list, func(a, b executed) int { return strings.Compare(a.abs, b.abs) })
	}
	return index
}

// overlapping lists the executed paths at, above and beneath a grant.
func (r *reach) overlapping(g *hostGrant) []executed {
	list := r.set.runners[r.scopeOf(g)]
	found := slices.Clone(beneath(list, g.abs, func(e executed) string { return e.abs }))
	for abs, more := g.abs, true; more; abs, more = path.Dir(abs), abs != "/" {
		if i, ok := slices.BinarySearchFunc(list, abs, func(e executed, abs string) int { return strings.Compare(e.abs, abs) }); ok {
			found = append(found, list[i])
		}
	}
	return found
}

func (r *reach) flowFrom(g *hostGrant) (fault, bool) {
	for _, e := range r.overlapping(g) {
		shared := g.abs
		if len(e.abs) > len(shared) {
			shared = e.abs
		}
		if !r.holds(shared, policy.MayWrite) {
			continue
		}
		for _, p := range e.powers {
			if p.owner == r || p.presumed && shared != e.abs {
				continue
			}
			if !r.Decide(p.access).ReachesHost() && p.owner.holds(shared, policy.MayExecute) {
				return fault{cause: g.cause(), witness: r.fileAccess(policy.Write, shared), message: fmt.Sprintf(
					"%s lets it change code that policy %q runs, and so gain %q", g.Rule(), p.owner.policy.Name, p.access)}, true
			}
		}
	}
	return fault{}, false
}

func checkCrossSandboxFlow(r *reach) []fault {
	if len(r.set.members) < 2 {
		return nil
	}
	var faults []fault
	for _, g := range r.granting(policy.MayWrite) {
		if f, found := r.flowFrom(g); found {
			faults = append(faults, f)
		}
	}
	return faults
}
