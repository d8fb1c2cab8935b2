package lint

import (
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// reach is a subject with the facts about it that several rules share.
type reach struct {
	Subject
	*policy.Decider
	policy *policy.Policy
	layout policy.Layout
	set    *set

	// grants are the policy's own grants of the host's files and sockets.
	grants  []hostGrant
	guards  []policy.Guard
	outlets []outlet
	// powers is set only in a set of several.
	powers  []policy.Access
	surveys map[surveyKey]*survey
	// worst is the severity of the worst finding on each entry, once the rules have run.
	worst   map[policy.Origin]Severity
	holding map[policy.Rights][]*hostGrant

	// freshName is a file name that no guard matches, short of a bare *.
	freshName     func() string
	waivers       func() *waivers
	inlineSecrets func() []inlineValue
	change        func() *Change
}

// hostGrant is a grant laid on the assumed layout.
type hostGrant struct {
	policy.Grant
	abs   string
	views []view
}

func newReach(subject Subject, set *set) *reach {
	p, layout := subject.Policy, set.layout
	grants, guards := p.Grants(), p.Guards()
	r := &reach{Subject: subject, Decider: p.DeciderOn(policy.Arrange(layout, grants, guards)), policy: p, layout: layout, set: set, guards: guards}
	r.surveys = map[surveyKey]*survey{}
	r.worst, r.holding = map[policy.Origin]Severity{}, map[policy.Rights][]*hostGrant{}
	for _, grant := range grants {
		if !grant.System && grant.Backing == policy.BackedByHost {
			abs := layout.Resolve(grant.Path)
			r.grants = append(r.grants, hostGrant{grant, abs, viewsOf(abs, layout)})
		}
	}
	r.outlets = findOutlets(r.Decider)
	r.freshName = sync.OnceValue(func() string { return freshName(guards) })
	r.waivers = sync.OnceValue(r.readWaivers)
	r.inlineSecrets = sync.OnceValue(func() []inlineValue { return findInlineSecrets(p) })
	r.change = sync.OnceValue(r.compareWithBase)
	return r
}

// drift says why a bundle's policy does not tell what a run of it allows.
func (r *reach) drift() string {
	return "the bundle's policy is not known to compile to its " + strings.Join(r.Drifted, ", ") + ", which a run applies"
}

func freshName(guards []policy.Guard) string {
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

func (r *reach) fileAccess(verb policy.Verb, abs string) policy.Access {
	return policy.Access{Verb: verb, Path: r.layout.Abbreviate(abs)}
}

// try decides an access to an absolute path.
func (r *reach) try(verb policy.Verb, abs string) (policy.Access, policy.Decision) {
	access := r.fileAccess(verb, abs)
	return access, r.Decide(access)
}

func (r *reach) allows(access policy.Access) bool { return r.Decide(access).Effect != policy.Deny }

// holds reports whether a right is in force on the host's file at abs. It is
// cheaper than a decision, which words its reason.
func (r *reach) holds(abs string, right policy.Rights) bool {
	c := r.Tree().At(abs)
	if guard := c.Guard(); guard != nil && (guard.Kind == policy.PathDeny || right&(policy.MayWrite|policy.MayDelete) != 0) {
		return false
	}
	return c.Region().Backing == policy.BackedByHost && c.Region().Rights.Has(right)
}

// granting lists the grants that give a right and keep it, the author's before the presets'.
func (r *reach) granting(right policy.Rights) []*hostGrant {
	if grants, known := r.holding[right]; known {
		return grants
	}
	var own, presets []*hostGrant
	for i := range r.grants {
		switch g := &r.grants[i]; {
		case !g.Rights.Has(right) || !r.holds(g.abs, right):
		case g.Origin.FromPreset():
			presets = append(presets, g)
		default:
			own = append(own, g)
		}
	}
	r.holding[right] = slices.Concat(own, presets)
	return r.holding[right]
}

func (g *hostGrant) cause() cause { return cause{g.Rule(), g.Origin} }

// specimen returns a path at or in a grant, for a witness: a file in it, if it is
// known to be a directory.
func (g *hostGrant) specimen() string {
	if g.Path.IsFolder() {
		return strings.TrimSuffix(g.abs, "/") + "/" + anyName
	}
	return g.abs
}

// witness returns an allowed access to a grant that holds.
func (r *reach) witness(verb policy.Verb, g *hostGrant) policy.Access {
	for _, abs := range []string{g.specimen(), g.abs} {
		if access, decision := r.try(verb, abs); decision.ReachesHost() {
			return access
		}
	}
	return policy.Access{}
}
