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
		Summary:  "The workload can write files that a more privileged policy executes.",
		Why:      "Code that it plants there runs with the other policy's secrets, hosts and files, so in effect it has them too.",
		Fix:      "Separate the directory that one policy writes from the directory that the other executes.",
	},
	check: checkCrossSandboxFlow,
}

// privilege is an access that one policy has, and that a workload under another policy would want.
type privilege struct {
	access policy.Access
	owner  *analysis
	// viaPreset reports that the owner executes the path only because of a preset. A preset grants
	// the whole workspace, which is weak evidence that any particular directory in it is executed.
	viaPreset bool
}

// executedPath is a path that policies of the set execute, with the distinct privileges of those
// policies.
type executedPath struct {
	abs        string
	privileges []privilege
}

func (a *analysis) findPrivileges() []policy.Access {
	var privileges []policy.Access
	for i := range a.policy.Secrets {
		witness, _ := a.secretWitness(&a.policy.Secrets[i])
		privileges = append(privileges, witness)
	}
	for _, h := range a.egressHosts {
		privileges = append(privileges, h.connect(h.host))
	}
	for _, g := range a.grantsWith(policy.MayConnect) {
		privileges = append(privileges, a.witness(policy.ConnectUnix, g))
	}
	for _, g := range a.grantsWith(policy.MayWrite) {
		privileges = append(privileges, a.witness(policy.Write, g))
	}
	for _, e := range a.scan(&credentialStores, policy.Read).exposures {
		privileges = append(privileges, e.witness)
	}
	privileges = slices.DeleteFunc(privileges, func(a policy.Access) bool { return a.Verb == "" })
	// The limit prevents quadratic cost on a huge policy.
	return privileges[:min(len(privileges), 64)]
}

// scopeOf returns a key that is equal for policies that share a granted path. Policies in the same
// directory are assumed to share a workspace, and all policies to share a machine.
func (a *analysis) scopeOf(g *hostGrant) string {
	if g.Path.InWorkspace() {
		return path.Dir(a.File)
	}
	return ""
}

// indexExecuted lists the executed paths of each scope, sorted.
func (s *policySet) indexExecuted() map[string][]executedPath {
	type location struct{ scope, abs string }
	type seenKey struct {
		location
		access    policy.Access
		viaPreset bool
	}
	privilegesAt, seen := map[location][]privilege{}, map[seenKey]bool{}
	for _, member := range s.members {
		for _, g := range member.grantsWith(policy.MayExecute) {
			at := location{member.scopeOf(g), g.abs}
			// A path outside the workspace that only a preset executes is a toolchain, and
			// host-executed-write reports writes to it.
			if g.Origin.FromPreset() && at.scope == "" {
				continue
			}
			for _, access := range member.privileges {
				if key := (seenKey{at, access, g.Origin.FromPreset()}); !seen[key] {
					seen[key] = true
					privilegesAt[at] = append(privilegesAt[at], privilege{access, member, key.viaPreset})
				}
			}
		}
	}
	index := map[string][]executedPath{}
	for at, privileges := range privilegesAt {
		index[at.scope] = append(index[at.scope], executedPath{at.abs, privileges})
	}
	for _, list := range index {
		slices.SortFunc(list, func(a, b executedPath) int { return strings.Compare(a.abs, b.abs) })
	}
	return index
}

// overlapping returns the executed paths at, above and below a grant.
func (a *analysis) overlapping(g *hostGrant) []executedPath {
	list := a.set.executed[a.scopeOf(g)]
	found := slices.Clone(beneath(list, g.abs, func(e executedPath) string { return e.abs }))
	for abs, more := g.abs, true; more; abs, more = path.Dir(abs), abs != "/" {
		if i, ok := slices.BinarySearchFunc(list, abs, func(e executedPath, abs string) int { return strings.Compare(e.abs, abs) }); ok {
			found = append(found, list[i])
		}
	}
	return found
}

func (a *analysis) findFlow(g *hostGrant) (violation, bool) {
	for _, e := range a.overlapping(g) {
		shared := g.abs
		if len(e.abs) > len(shared) {
			shared = e.abs
		}
		if !a.hasRight(shared, policy.MayWrite) {
			continue
		}
		for _, p := range e.privileges {
			if p.owner == a || p.viaPreset && shared != e.abs {
				continue
			}
			if !a.Decide(p.access).ReachesHost() && p.owner.hasRight(shared, policy.MayExecute) {
				return violation{cause: g.cause(), witness: a.fileAccess(policy.Write, shared), message: fmt.Sprintf(
					"%s lets the workload change code that policy %q runs, and so gain %q", g.Rule(), p.owner.policy.Name, p.access)}, true
			}
		}
	}
	return violation{}, false
}

func checkCrossSandboxFlow(a *analysis) []violation {
	if len(a.set.members) < 2 {
		return nil
	}
	var violations []violation
	for _, g := range a.grantsWith(policy.MayWrite) {
		if v, found := a.findFlow(g); found {
			violations = append(violations, v)
		}
	}
	return violations
}
