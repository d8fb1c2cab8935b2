package lang

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

// setting is a value that a policy overrides when it extends another. Lists are merged
// instead.
type setting struct {
	// canonical is equal for two settings that have the same meaning.
	canonical string
	origin    policy.Origin
	// size counts the entries in a setting that is a list.
	size  int
	apply func(*policy.Policy, policy.Origin)
}

// settings is keyed by the name that messages use, such as quota.memory.
type settings map[string]*setting

func (k *block) set(b *hcleval.Body, attribute, canonical string, apply func(*policy.Policy)) *setting {
	s := &setting{canonical: canonical, origin: hcleval.Origin(b.Syntax.Attributes[attribute].Expr.Range())}
	s.apply = func(p *policy.Policy, _ policy.Origin) { apply(p) }
	if b.Title != "policy" {
		attribute = b.Title + "." + attribute
	}
	k.settings[attribute] = s
	return s
}

// inheritance is a block with its extends resolved.
type inheritance struct {
	// ancestors lists each block once, parents first and the block itself last.
	ancestors []ancestor
	settings  settings
	// height is the length of the longest chain of extends.
	height  int
	invalid bool
}

type ancestor struct {
	*block
	// via is the first extends entry that names the block.
	via policy.Position
}

// resolveExtends resolves what a block extends. chain lists the policies that led to it.
func (l *loader) resolveExtends(b *block, chain []*block) *inheritance {
	if known := l.inheritances[b]; known != nil {
		return known
	}
	own := &inheritance{settings: maps.Clone(b.settings), invalid: b.invalid}
	l.inheritances[b] = own
	chain = append(chain, b)
	seen := map[*block]bool{}
	for _, ref := range b.extends {
		parent := l.resolveParent(b, ref, chain)
		if parent == nil || !l.chargeMerged(len(parent.ancestors)+len(parent.settings), ref.Origin) {
			own.invalid = true
			continue
		}
		own.height = max(own.height, parent.height+1)
		own.invalid = own.invalid || parent.invalid
		for _, a := range parent.ancestors {
			if a.via.File == "" {
				a.via = ref.Origin.Position
			}
			if !seen[a.block] {
				seen[a.block], own.ancestors = true, append(own.ancestors, a)
			}
		}
		l.inherit(b, own, parent, ref)
	}
	own.ancestors = append(own.ancestors, ancestor{block: b})
	return own
}

func (l *loader) resolveParent(b *block, ref parentRef, chain []*block) *inheritance {
	if l.TooManyErrors() || l.Exceeded() {
		return nil
	}
	parent, err := l.find(b.doc, &ref)
	if err != nil {
		l.Errorf(ref.Origin.Position, "cannot extend %q: %v", ref.Text, err)
	}
	if parent == nil {
		return nil
	}
	// A policy cannot extend itself with other values either.
	if slices.ContainsFunc(chain, func(child *block) bool { return child.declaration() == parent.declaration() }) {
		var names strings.Builder
		for _, child := range chain {
			names.WriteString(child.own.Name + " -> ")
		}
		l.Errorf(ref.Origin.Position, "extends forms a cycle: %s%s", &names, parent.own.Name)
		return nil
	}
	if len(chain) <= maxChain {
		if resolved := l.resolveExtends(parent, chain); resolved.height < maxChain {
			return resolved
		}
	}
	l.Exhaust(ref.Origin.Position, fmt.Sprintf("an extends chain is limited to %d", maxChain))
	return nil
}

func (l *loader) inherit(b *block, own, parent *inheritance, ref parentRef) {
	for _, name := range slices.Sorted(maps.Keys(parent.settings)) {
		inherited := *parent.settings[name]
		if isPreset(inherited.origin.File) && !inherited.origin.FromPreset() {
			inherited.origin.Via = ref.Origin.Position
		}
		switch mine, other := b.settings[name], own.settings[name]; {
		case mine != nil && name == "isolation" && !meets(mine, &inherited):
			l.Errorf(mine.origin.Position, "isolation %q does not satisfy the %q that %s requires; a policy cannot weaken what it extends",
				mine.canonical, inherited.canonical, inherited.origin)
		case mine != nil:
		case other == nil:
			own.settings[name] = &inherited
		case name == "isolation" && !meets(other, &inherited) && !meets(&inherited, other):
			l.Errorf(ref.Origin.Position, "no isolation satisfies both %q (%s) and %q (%s); extend only one of these parents",
				other.canonical, other.origin, inherited.canonical, inherited.origin)
			own.invalid = true
		case other.canonical != inherited.canonical:
			l.Errorf(ref.Origin.Position, "the parents of policy %q disagree on %s (%s and %s); set it in this policy",
				b.own.Name, name, other.origin, inherited.origin)
			own.invalid = true
		}
	}
}

func meets(isolation, required *setting) bool {
	return policy.Isolation(isolation.canonical).Meets(policy.Isolation(required.canonical))
}
