package lang

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// setting is something that a policy's own value replaces, where lists unite.
type setting struct {
	// meaning is equal for two settings that agree.
	meaning string
	origin  policy.Origin
	// size counts the entries in a setting that is a list.
	size  int
	apply func(*policy.Policy, policy.Origin)
}

// settings is keyed by the name that messages use, such as quota.memory.
type settings map[string]*setting

func (k *block) set(b *body, attribute, meaning string, apply func(*policy.Policy)) *setting {
	s := &setting{meaning: meaning, origin: origin(b.syntax.Attributes[attribute].Expr.Range())}
	s.apply = func(p *policy.Policy, _ policy.Origin) { apply(p) }
	if b.title != "policy" {
		attribute = b.title + "." + attribute
	}
	k.settings[attribute] = s
	return s
}

// lineage is a block with its extends resolved.
type lineage struct {
	// ancestors holds each block once, parents first and the block itself last.
	ancestors []ancestor
	settings  settings
	// height is the length of the longest chain of extends.
	height          int
	tracing, faulty bool
}

type ancestor struct {
	*block
	// via is the extends entry that brought in a preset.
	via policy.Position
}

// trace resolves what a block extends. The chain holds the names that led to it.
func (l *loader) trace(b *block, chain []string) *lineage {
	if known := l.lineages[b]; known != nil {
		return known
	}
	own := &lineage{settings: maps.Clone(b.settings), tracing: true, faulty: b.faulty}
	l.lineages[b] = own
	chain = append(chain, b.own.Name)
	seen := map[*block]bool{}
	for _, ref := range b.extends {
		parent := l.traceParent(b, ref, chain)
		if parent == nil || !l.chargeFolded(len(parent.ancestors)+len(parent.settings), ref.origin) {
			own.faulty = true
			continue
		}
		own.height = max(own.height, parent.height+1)
		own.faulty = own.faulty || parent.faulty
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
	own.ancestors, own.tracing = append(own.ancestors, ancestor{block: b}), false
	return own
}

func (l *loader) traceParent(b *block, ref entry, chain []string) *lineage {
	if l.flooded() {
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
		traced := l.trace(parent, chain)
		if traced.tracing {
			l.errorf(ref.origin.Position, "extends forms a cycle: %s -> %s", strings.Join(chain, " -> "), parent.own.Name)
			return nil
		} else if traced.height < maxChain {
			return traced
		}
	}
	l.exhaust(ref.origin.Position, fmt.Sprintf("an extends chain is limited to %d", maxChain))
	return nil
}

func (l *loader) inherit(b *block, own, parent *lineage, ref entry) {
	for _, name := range slices.Sorted(maps.Keys(parent.settings)) {
		theirs := *parent.settings[name]
		if isPreset(theirs.origin.File) && !theirs.origin.FromPreset() {
			theirs.origin.Via = ref.origin.Position
		}
		switch mine, other := b.settings[name], own.settings[name]; {
		case mine != nil && name == "isolation" && !policy.Isolation(mine.meaning).Meets(policy.Isolation(theirs.meaning)):
			l.errorf(mine.origin.Position, "isolation %q does not meet the %q that %s asks for; a policy cannot weaken what it extends",
				mine.meaning, theirs.meaning, theirs.origin)
		case mine != nil:
		case other == nil:
			own.settings[name] = &theirs
		case other.meaning != theirs.meaning:
			l.errorf(ref.origin.Position, "the parents of policy %q disagree on %s (%s and %s); set it in this policy",
				b.own.Name, name, other.origin, theirs.origin)
			own.faulty = true
		}
	}
}

// find returns the block that an extends entry names. It gives neither a block nor
// an error for a file whose faults are already reported.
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
	name, err := filepath.Rel(l.directory, resolved)
	if err != nil {
		return nil, err
	}
	l.documents[resolved] = l.decode(filepath.ToSlash(name), resolved, text, nil)
	return l.documents[resolved], nil
}
