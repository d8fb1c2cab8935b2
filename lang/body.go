package lang

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/policy"
)

// body decodes one block. It records which attributes and blocks the decoder looks up, and
// finish reports all others as unknown.
type body struct {
	*scope
	syntax *hclsyntax.Body
	// title names the block in messages.
	title, label string
	origin       policy.Origin

	attributeNames, blockNames []string
}

func (s *scope) body(syntax *hclsyntax.Body, title string) *body {
	return &body{scope: s, syntax: syntax, title: title}
}

// attribute returns nil if the block does not set the name.
func (b *body) attribute(name string) *hclsyntax.Attribute {
	b.attributeNames = append(b.attributeNames, name)
	return b.syntax.Attributes[name]
}

// require reports an attribute that is missing, unless a misspelling explains it.
func (b *body) require(name, example string) {
	if b.syntax.Attributes[name] != nil {
		return
	}
	for other := range b.syntax.Attributes {
		if !slices.Contains(b.attributeNames, other) {
			return
		}
	}
	b.errorf(b.origin.Position, "%s %q needs %s, as in %[3]s = %s", b.title, b.label, name, example)
}

// labelled decodes each block of a kind that takes a name.
func (b *body) labelled(kind string, read func(label string, inner *body)) {
	b.each(kind, func(block *hclsyntax.Block, inner *body) {
		if len(block.Labels) != 1 || block.Labels[0] == "" {
			b.errorf(inner.origin.Position, `%s takes one name, as in %[1]s "NAME" { ... }`, kind)
			return
		}
		inner.label = block.Labels[0]
		read(inner.label, inner)
		inner.finish()
	})
}

// blocks decodes each block of a kind that takes no name.
func (b *body) blocks(kind string, read func(inner *body)) {
	b.each(kind, func(block *hclsyntax.Block, inner *body) {
		if len(block.Labels) > 0 {
			b.errorf(position(block.LabelRanges[0]), "%s takes no name; write %[1]s { ... }", kind)
		}
		read(inner)
		inner.finish()
	})
}

// single decodes a block that may appear only once.
func (b *body) single(kind string, read func(inner *body)) {
	var first *body
	b.blocks(kind, func(inner *body) {
		if first == nil {
			first = inner
		} else {
			b.errorf(inner.origin.Position, "this policy already has a %s block, at %s; merge the two", kind, first.origin)
		}
		read(inner)
	})
}

func (b *body) each(kind string, read func(*hclsyntax.Block, *body)) {
	b.blockNames = append(b.blockNames, kind)
	for _, block := range b.syntax.Blocks {
		if block.Type == kind && !b.tooManyErrors() {
			inner := b.body(block.Body, kind)
			inner.origin = origin(block.TypeRange)
			read(block, inner)
		}
	}
}

// attributes lists the block's attributes in source order.
func (b *body) attributes() []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(b.syntax.Attributes), func(x, y *hclsyntax.Attribute) int {
		return x.NameRange.Start.Byte - y.NameRange.Start.Byte
	})
}

func (b *body) finish() {
	known := func() []string { return slices.Concat(b.attributeNames, b.blockNames) }
	for _, attr := range b.attributes() {
		switch at := position(attr.NameRange); {
		case b.title == "locals" || b.tooManyErrors() || slices.Contains(b.attributeNames, attr.Name):
		case slices.Contains(b.blockNames, attr.Name):
			b.errorf(at, "%s is a block; leave out the =", attr.Name)
		default:
			b.errorf(at, "%s has no attribute %q%s", b.title, attr.Name, hint(attr.Name, known()))
		}
	}
	for _, block := range b.syntax.Blocks {
		switch at := position(block.TypeRange); {
		case b.tooManyErrors() || slices.Contains(b.blockNames, block.Type):
		case slices.Contains(b.attributeNames, block.Type):
			b.errorf(at, "%s is an attribute; write %[1]s = ...", block.Type)
		default:
			b.errorf(at, "%s has no block %q%s", b.title, block.Type, hint(block.Type, known()))
		}
	}
}
