package lint

import (
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// analysis is one subject, with the facts about it that several rules need.
type analysis struct {
	Subject
	*policy.Decider
	listFormatter
	policy *policy.Policy
	layout policy.Layout
	set    *policySet

	// grants are the policy's grants of the host's files and sockets, without the system base.
	grants []hostGrant
	guards []policy.Guard
	// excepts are the except entries among the guards.
	excepts      []policy.Guard
	publicDotenv map[policy.Path]bool
	finder       hostFinder
	egressHosts  []egressHost
	// secrets has the secrets that are sent to each egress rule, by the rule's name.
	secrets map[string][]*policy.Secret
	// privileges is computed only if the set has more than one member.
	privileges []policy.Access
	scans      map[scanKey]*scanResult
	// worstSeverity is the highest severity reported for each entry. It is complete once the rules
	// have run.
	worstSeverity map[policy.Origin]Severity
	grantsByRight map[policy.Rights][]*hostGrant

	// probeNames returns the file names that guards are least likely to cover.
	probeNames    func() []string
	receivers     func() map[*policy.Secret][]*egressHost
	waivers       func() *waivers
	inlineSecrets func() []inlineCredential
	change        func() *Change
}

// hostGrant is a grant whose path has been resolved on the assumed layout.
type hostGrant struct {
	policy.Grant
	abs      string
	anchored []anchoredPath
}

func newAnalysis(subject Subject, set *policySet) *analysis {
	p, layout := subject.Policy, set.layout
	grants, guards := p.Grants(), p.Guards()
	a := &analysis{
		Subject: subject, Decider: p.DeciderOn(policy.Arrange(layout, grants, guards)),
		policy: p, layout: layout, set: set, guards: guards,
		scans:         map[scanKey]*scanResult{},
		worstSeverity: map[policy.Origin]Severity{},
		grantsByRight: map[policy.Rights][]*hostGrant{},
	}
	for _, grant := range grants {
		if !grant.System && grant.Backing == policy.BackedByHost {
			abs := layout.Resolve(grant.Path)
			a.grants = append(a.grants, hostGrant{grant, abs, anchorPath(abs, layout)})
		}
	}
	for i := range guards {
		if guards[i].Kind == policy.PathExcept {
			a.excepts = append(a.excepts, guards[i])
		}
	}
	a.publicDotenv = publicDotenv(a.excepts)
	a.finder = newHostFinder(a.Decider)
	a.egressHosts = findEgressHosts(a.finder)
	a.secrets = secretsByRule(p)
	a.receivers = sync.OnceValue(a.findReceivers)
	a.probeNames = sync.OnceValue(a.listProbeNames)
	a.waivers = sync.OnceValue(a.readWaivers)
	a.inlineSecrets = sync.OnceValue(func() []inlineCredential { return findInlineSecrets(p) })
	a.change = sync.OnceValue(a.compareWithBase)
	return a
}

// driftReason explains why a bundle's policy may not describe what a run allows. The text is the
// Match of the findings that report it.
func (a *analysis) driftReason() string {
	return "the bundle's policy is not known to compile to its " + strings.Join(a.Drifted, ", ") + ", which a run applies"
}

// unguardedName returns a one-character name that occurs in none of the guards.
func unguardedName(guards []policy.Guard) string {
	for _, c := range "zq0123456789_" {
		if !slices.ContainsFunc(guards, func(g policy.Guard) bool { return strings.ContainsRune(string(g.Path), c) }) {
			return string(c)
		}
	}
	used := map[rune]bool{}
	for _, guard := range guards {
		for _, c := range guard.Path {
			used[c] = true
		}
	}
	c := 'à'
	for used[c] {
		c++
	}
	return string(c)
}

func (a *analysis) fileAccess(verb policy.Verb, abs string) policy.Access {
	return policy.Access{Verb: verb, Path: a.layout.Abbreviate(abs)}
}

// decidePath decides an access to an absolute path.
func (a *analysis) decidePath(verb policy.Verb, abs string) (policy.Access, policy.Decision) {
	access := a.fileAccess(verb, abs)
	return access, a.Decide(access)
}

// grantOf returns the entry that grants a file access. If the access needs approval, the decision
// names the approve entry instead.
func (a *analysis) grantOf(access policy.Access, decision policy.Decision) cause {
	if decision.Effect == policy.Ask {
		for _, g := range a.Tree().At(a.layout.Resolve(access.Path)).Region().Grants {
			if g.Rights.Has(policy.MayWrite) {
				return cause{g.Rule(), g.Origin}
			}
		}
	}
	return causeOf(decision)
}

func (a *analysis) allows(access policy.Access) bool { return a.Decide(access).Effect != policy.Deny }

// hasRight reports whether the workload has a right on the host's file at abs. It is cheaper than
// Decide, which also formats a reason.
func (a *analysis) hasRight(abs string, right policy.Rights) bool {
	c := a.Tree().At(abs)
	if guard := c.Guard(); guard != nil && (guard.Denies() || right&(policy.MayWrite|policy.MayDelete) != 0) {
		return false
	}
	return c.Region().Backing == policy.BackedByHost && c.Region().Rights.Has(right)
}

// grantsWith returns the grants that provide a right and are not cancelled by a guard. The author's
// own grants come before those of presets.
func (a *analysis) grantsWith(right policy.Rights) []*hostGrant {
	if grants, known := a.grantsByRight[right]; known {
		return grants
	}
	var own, presets []*hostGrant
	for i := range a.grants {
		switch g := &a.grants[i]; {
		case !g.Rights.Has(right) || !a.hasRight(g.abs, right):
		case g.Origin.FromPreset():
			presets = append(presets, g)
		default:
			own = append(own, g)
		}
	}
	a.grantsByRight[right] = slices.Concat(own, presets)
	return a.grantsByRight[right]
}

func (g *hostGrant) cause() cause { return cause{g.Rule(), g.Origin} }

// examplePath returns a path for a witness: a file inside the grant if the grant is known to be a
// directory, and otherwise the granted path itself.
func (g *hostGrant) examplePath() string {
	if g.Path.IsFolder() {
		return strings.TrimSuffix(g.abs, "/") + "/" + exampleName
	}
	return g.abs
}

// witness returns an allowed access to a grant, or the zero Access if it finds none.
func (a *analysis) witness(verb policy.Verb, g *hostGrant) policy.Access {
	for _, abs := range []string{g.examplePath(), g.abs} {
		if access, decision := a.decidePath(verb, abs); decision.ReachesHost() {
			return access
		}
	}
	return policy.Access{}
}
