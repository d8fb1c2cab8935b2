package lang

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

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

func (k *block) set(b *body, attribute, canonical string, apply func(*policy.Policy)) *setting {
	s := &setting{canonical: canonical, origin: origin(b.syntax.Attributes[attribute].Expr.Range())}
	s.apply = func(p *policy.Policy, _ policy.Origin) { apply(p) }
	if b.title != "policy" {
		attribute = b.title + "." + attribute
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
	height             int
	resolving, invalid bool
}

type ancestor struct {
	*block
	// via is the extends entry that brought in a preset.
	via policy.Position
}

// resolveExtends resolves what a block extends. chain lists the policies that led to it.
func (l *loader) resolveExtends(b *block, chain []string) *inheritance {
	if known := l.inheritances[b]; known != nil {
		return known
	}
	own := &inheritance{settings: maps.Clone(b.settings), resolving: true, invalid: b.invalid}
	l.inheritances[b] = own
	chain = append(chain, b.own.Name)
	seen := map[*block]bool{}
	for _, ref := range b.extends {
		parent := l.resolveParent(b, ref, chain)
		if parent == nil || !l.chargeMerged(len(parent.ancestors)+len(parent.settings), ref.origin) {
			own.invalid = true
			continue
		}
		own.height = max(own.height, parent.height+1)
		own.invalid = own.invalid || parent.invalid
		for _, a := range parent.ancestors {
			if a.doc.path == "" && a.via.File == "" {
				a.via = ref.origin.Position
			}
			if !seen[a.block] {
				seen[a.block], own.ancestors = true, append(own.ancestors, a)
			}
		}
		l.inherit(b, own, parent, ref)
	}
	own.ancestors, own.resolving = append(own.ancestors, ancestor{block: b}), false
	return own
}

func (l *loader) resolveParent(b *block, ref entry, chain []string) *inheritance {
	if l.tooManyErrors() {
		return nil
	}
	parent, err := l.find(b.doc, ref.text)
	if err != nil {
		l.errorf(ref.origin.Position, "cannot extend %q: %v", ref.text, err)
	}
	if parent == nil {
		return nil
	}
	if len(chain) <= maxChain {
		resolved := l.resolveExtends(parent, chain)
		if resolved.resolving {
			l.errorf(ref.origin.Position, "extends forms a cycle: %s -> %s", strings.Join(chain, " -> "), parent.own.Name)
			return nil
		} else if resolved.height < maxChain {
			return resolved
		}
	}
	l.exhaust(ref.origin.Position, fmt.Sprintf("an extends chain is limited to %d", maxChain))
	return nil
}

func (l *loader) inherit(b *block, own, parent *inheritance, ref entry) {
	for _, name := range slices.Sorted(maps.Keys(parent.settings)) {
		inherited := *parent.settings[name]
		if isPreset(inherited.origin.File) && !inherited.origin.FromPreset() {
			inherited.origin.Via = ref.origin.Position
		}
		switch mine, other := b.settings[name], own.settings[name]; {
		case mine != nil && name == "isolation" && !policy.Isolation(mine.canonical).Meets(policy.Isolation(inherited.canonical)):
			l.errorf(mine.origin.Position, "isolation %q does not satisfy the %q that %s requires; a policy cannot weaken what it extends",
				mine.canonical, inherited.canonical, inherited.origin)
		case mine != nil:
		case other == nil:
			own.settings[name] = &inherited
		case other.canonical != inherited.canonical:
			l.errorf(ref.origin.Position, "the parents of policy %q disagree on %s (%s and %s); set it in this policy",
				b.own.Name, name, other.origin, inherited.origin)
			own.invalid = true
		}
	}
}

// find returns the block that an extends entry names. It returns neither a block nor an
// error for a file whose errors are already reported.
func (l *loader) find(from *document, ref string) (*block, error) {
	path, name := SplitRef(ref)
	doc := from
	switch {
	case strings.HasSuffix(path, Extension) && (!strings.HasPrefix(ref, presetPrefix) || presets()[strings.TrimSuffix(ref, Extension)] == nil):
		resolved, err := l.locate(from, path, Extension)
		if err != nil {
			return nil, err
		}
		if doc, err = l.open(resolved); err != nil {
			return nil, err
		}
	case strings.HasPrefix(ref, presetPrefix):
		return findPreset(ref)
	case ref == "" || strings.Contains(ref, "/"):
		return nil, fmt.Errorf(`name a preset as "std/NAME", a file as "./NAME%s", or a policy of this file`, Extension)
	case from.named[ref] == nil && presets()[presetPrefix+ref] != nil:
		return nil, fmt.Errorf("this file has no such policy; did you mean %q?", presetPrefix+ref) //nolint:staticcheck // It is a question.
	default:
		name = ref
	}
	if doc.broken {
		return nil, nil
	}
	return doc.pick(name)
}

// open loads a file that is extended, once.
func (l *loader) open(resolved string) (*document, error) {
	if doc := l.documents[resolved]; doc != nil {
		return doc, nil
	}
	text, err := l.read(resolved)
	if err != nil {
		return nil, err
	}
	name, err := filepath.Rel(l.dir, resolved)
	if err != nil {
		return nil, err
	}
	l.documents[resolved] = l.decode(filepath.ToSlash(name), resolved, text, nil)
	return l.documents[resolved], nil
}
