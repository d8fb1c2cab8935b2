package hcleval

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/policy"
)

// Body decodes one block. It records which attributes and blocks the decoder looks up, and
// Finish reports all others as unknown.
type Body struct {
	*Scope
	Syntax *hclsyntax.Body
	// Title names the kind of block in messages.
	Title, Label string
	Origin       policy.Origin
	// Schema, if it is set, limits what can be looked up, and says what is required.
	Schema *langschema.Block

	attributeNames, blockNames, labelledNames, dynamicNames, requiredNames []string
	anyAttribute, dynamic                                                  bool
}

// Body returns a decoder for the top level of a file.
func (s *Scope) Body(syntax *hclsyntax.Body, title string) *Body {
	return &Body{Scope: s, Syntax: syntax, Title: title}
}

// Attribute returns nil if the block does not set the name.
func (b *Body) Attribute(name string) *hclsyntax.Attribute {
	if b.Schema != nil && b.Schema.Attribute(name) == nil {
		return nil
	}
	b.attributeNames = append(b.attributeNames, name)
	return b.Syntax.Attributes[name]
}

// Require reports an attribute that is missing, unless a misspelling explains it.
func (b *Body) Require(name, example string) {
	if b.Syntax.Attributes[name] != nil || slices.Contains(b.requiredNames, name) {
		return
	}
	b.requiredNames = append(b.requiredNames, name)
	for other := range b.Syntax.Attributes {
		if !slices.Contains(b.attributeNames, other) {
			return
		}
	}
	b.Errorf(b.Origin.Position, "%s needs %s, as in %[2]s = %s", b.name(), name, example)
}

func (b *Body) name() string {
	if b.Label == "" {
		return b.Title
	}
	return fmt.Sprintf("%s %q", b.Title, b.Label)
}

// Labelled decodes each block of a kind that takes a name.
func (b *Body) Labelled(kind string, read func(label string, inner *Body)) {
	b.each(kind, true, func(inner *Body) { read(inner.Label, inner) })
}

// Blocks decodes each block of a kind that takes no name.
func (b *Body) Blocks(kind string, read func(inner *Body)) { b.each(kind, false, read) }

// Single decodes a block that may appear only once.
func (b *Body) Single(kind string, read func(inner *Body)) {
	var first *Body
	b.Blocks(kind, func(inner *Body) {
		switch {
		case first == nil:
			first = inner
		case first.Origin == inner.Origin:
			b.Errorf(inner.Origin.Position, "a %s has one %s block, and for_each has several elements; use a for expression inside one block", b.noun(), kind)
		default:
			b.Errorf(inner.Origin.Position, "this %s already has a %s block, at %s; merge the two", b.noun(), kind, first.Origin)
		}
		read(inner)
	})
}

// noun returns the title without an article.
func (b *Body) noun() string { return strings.TrimPrefix(strings.TrimPrefix(b.Title, "a "), "the ") }

func (b *Body) each(kind string, labelled bool, read func(*Body)) {
	if b.blockNames = append(b.blockNames, kind); b.dynamic {
		b.dynamicNames = append(b.dynamicNames, kind)
	}
	if labelled {
		b.labelledNames = append(b.labelledNames, kind)
	}
	for _, block := range b.Syntax.Blocks {
		switch {
		case b.TooManyErrors():
		case block.Type == kind:
			b.decodeBlock(block, labelled, read)
		case b.dynamic && dynamicKind(block) == kind:
			b.expand(block, labelled, read)
		}
	}
}

func (b *Body) decodeBlock(block *hclsyntax.Block, labelled bool, read func(*Body)) {
	inner := b.inner(b.Scope, block.Body, block.Type, block)
	switch {
	case labelled && (len(block.Labels) != 1 || block.Labels[0] == ""):
		b.Errorf(inner.Origin.Position, `%s takes one name, as in %[1]s "NAME" { ... }`, block.Type)
		return
	case labelled:
		inner.Label = block.Labels[0]
	case len(block.Labels) > 0:
		b.Errorf(Position(block.LabelRanges[0]), "%s takes no name; write %[1]s { ... }", block.Type)
	}
	read(inner)
	inner.Finish()
}

func (b *Body) inner(s *Scope, syntax *hclsyntax.Body, title string, block *hclsyntax.Block) *Body {
	return &Body{Scope: s, Syntax: syntax, Title: title, Origin: Origin(block.TypeRange), Schema: b.Schema.Block(title), dynamic: b.dynamic}
}

// Attributes lists the attributes of a block that accepts any name, in source order.
func (b *Body) Attributes() []*hclsyntax.Attribute {
	b.anyAttribute = true
	return b.inOrder()
}

func (b *Body) inOrder() []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(b.Syntax.Attributes), func(x, y *hclsyntax.Attribute) int {
		return x.NameRange.Start.Byte - y.NameRange.Start.Byte
	})
}

// Finish reports the attributes and blocks that were not looked up.
func (b *Body) Finish() {
	if b.Schema != nil {
		b.requireDeclared(b.Schema)
	}
	known := func() []string { return slices.Concat(b.attributeNames, b.blockNames) }
	for _, attr := range b.inOrder() {
		switch at := Position(attr.NameRange); {
		case b.anyAttribute || b.TooManyErrors() || slices.Contains(b.attributeNames, attr.Name):
		case slices.Contains(b.blockNames, attr.Name):
			b.Errorf(at, "%s is a block; %s", attr.Name, b.blockAdvice(attr.Name))
		case slices.Contains(b.blockNames, Closest(attr.Name, known())):
			b.Errorf(at, "%s has no attribute %q; if you mean the block, %s", b.Title, attr.Name, b.blockAdvice(Closest(attr.Name, known())))
		default:
			b.Errorf(at, "%s has no attribute %q%s", b.Title, attr.Name, Hint(attr.Name, known()))
		}
	}
	for _, block := range b.Syntax.Blocks {
		if !b.TooManyErrors() && !slices.Contains(b.blockNames, block.Type) && !slices.Contains(b.dynamicNames, dynamicKind(block)) {
			b.reportBlock(block, known())
		}
	}
}

func (b *Body) blockAdvice(kind string) string {
	if slices.Contains(b.labelledNames, kind) {
		kind += ` "NAME"`
	}
	return "write " + kind + " { ... }, with no = and with each attribute on its own line"
}

func (b *Body) reportBlock(block *hclsyntax.Block, known []string) {
	kind, at := block.Type, Position(block.TypeRange)
	if b.dynamic && dynamicKind(block) != "" {
		kind, at = dynamicKind(block), Position(block.LabelRanges[0])
	}
	switch {
	case kind == "dynamic" && len(b.dynamicNames) > 0:
		b.Errorf(at, `dynamic takes the kind of block that it generates, as in dynamic %q { ... }`, b.dynamicNames[0])
	case slices.Contains(b.blockNames, kind):
		b.Errorf(at, "a %s block cannot be dynamic", kind)
	case slices.Contains(b.attributeNames, kind):
		b.Errorf(at, "%s is an attribute; write %[1]s = ...", kind)
	case slices.Contains(b.attributeNames, Closest(kind, known)):
		b.Errorf(at, "%s has no block %q; if you mean the attribute, write %s = ...", b.Title, kind, Closest(kind, known))
	default:
		b.Errorf(at, "%s has no block %q%s", b.Title, kind, Hint(kind, known))
	}
}
