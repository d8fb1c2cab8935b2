package hcleval

import (
	"maps"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/policy"
)

// Decoding text again costs one step for every repeatBytesPerStep bytes, and repeatCost more.
const (
	repeatBytesPerStep = 4
	repeatCost         = 50
)

// ChargeRepeat charges for decoding size bytes of text once more, and reports whether that is
// within the limit. Evaluation does not charge for literals, or for a branch that it skips.
func (ev *Evaluator) ChargeRepeat(size int, at policy.Position) bool {
	return ev.Charge(repeatCost+size/repeatBytesPerStep, at)
}

// AllowDynamic lets dynamic blocks generate the blocks that are looked up from now on, and
// those inside them. HCL's own dynblock package would evaluate for_each without limits.
func (b *Body) AllowDynamic() { b.dynamic = true }

// dynamicKind returns the kind of block that a dynamic block generates, or "" for any other block.
func dynamicKind(block *hclsyntax.Block) string {
	if block.Type != "dynamic" || len(block.Labels) != 1 {
		return ""
	}
	return block.Labels[0]
}

// iteratorName returns the name under which a dynamic block's content sees each element.
func iteratorName(block *hclsyntax.Block) string {
	if attr := block.Body.Attributes["iterator"]; attr != nil {
		return hcl.ExprAsKeyword(attr.Expr)
	}
	return dynamicKind(block)
}

// withIterator returns a scope in which the name has a key and a value.
func (s *Scope) withIterator(name string, key, value cty.Value) *Scope {
	inner := *s
	inner.iterators = make(map[string]cty.Value, len(s.iterators)+1)
	maps.Copy(inner.iterators, s.iterators)
	inner.iterators[name] = cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})
	return &inner
}

// expand decodes the content of a dynamic block once for each element of for_each. It stops at
// the first element that has an error, since the others would repeat it.
func (b *Body) expand(block *hclsyntax.Block, labelled bool, read func(*Body)) {
	before := b.ErrorCount()
	header := b.inner(b.Scope, block.Body, "dynamic", block)
	header.Label, header.dynamic, header.Schema = dynamicKind(block), false, &langschema.Dynamic
	content, collection := header.readDynamic(block, labelled)
	if b.ErrorCount() > before || collection.IsNull() {
		return
	}
	iterator := iteratorName(block)
	if collection.LengthInt() == 0 {
		b.checkReferences(block)
	}
	size := block.Range().End.Byte - block.Range().Start.Byte
	for key, value := range collection.Elements() {
		if b.ErrorCount() > before || !b.ChargeRepeat(size, header.Origin.Position) {
			return
		}
		inner := b.inner(b.withIterator(iterator, key, value), content, header.Label, block)
		if labelled && !inner.readLabel(block) {
			return
		}
		read(inner)
		inner.Finish()
	}
}

// readDynamic checks the form of a dynamic block, and returns its content and the value of for_each.
func (b *Body) readDynamic(block *hclsyntax.Block, labelled bool) (content *hclsyntax.Body, collection cty.Value) {
	forEach, labels, iterator := b.Attribute("for_each"), b.Attribute("labels"), b.Attribute("iterator")
	b.Block("content", func(inner *Body) {
		content, inner.Syntax = inner.Syntax, &hclsyntax.Body{}
	})
	if content == nil {
		b.Errorf(b.Origin.Position, "%s needs a content { ... } block around the attributes of each %s", b.name(), b.Label)
		return nil, cty.NilVal
	}
	switch name := iteratorName(block); {
	case iterator != nil && (name == "" || name == "var" || name == "local"):
		b.Errorf(Position(iterator.Expr.Range()), "iterator must be a name without quotes, other than var and local, as in iterator = item")
	case labelled:
		b.Require("labels", "["+name+".key]")
	case labels != nil:
		b.Errorf(Position(labels.NameRange), "%s takes no name; leave labels out", b.Label)
	}
	b.Finish()
	collection, ok := b.Evaluated(forEach)
	if !ok {
		return nil, cty.NilVal
	}
	if !collection.CanIterateElements() {
		b.Errorf(Position(forEach.Expr.Range()), "for_each must be a list, a set or an object; write for_each = [%s]", b.inline(forEach.Expr, collection))
	}
	return content, collection
}

// readLabel sets the name of a block that a dynamic block generates.
func (b *Body) readLabel(block *hclsyntax.Block) bool {
	before := b.ErrorCount()
	labels := List(b.Body(block.Body, "dynamic"), "labels", AsText)
	if len(labels) == 1 && labels[0] != "" {
		b.Label = labels[0]
		return true
	}
	// A variable with no value has had its own error.
	if b.ErrorCount() == before && (len(labels) > 0 || before == 0) {
		b.Errorf(Position(block.Body.Attributes["labels"].Expr.Range()),
			"%s takes one name that is not empty, as in labels = [%s.key]", b.Title, iteratorName(block))
	}
	return false
}

// checkReferences resolves the references in a block that is not decoded, so that a misspelt
// name is an error whatever for_each is, and a variable that it names counts as used.
func (s *Scope) checkReferences(block *hclsyntax.Block) {
	if dynamicKind(block) != "" {
		s = s.withIterator(iteratorName(block), cty.DynamicVal, cty.DynamicVal)
	}
	for _, attr := range s.Body(block.Body, "").inOrder() {
		if attr.Name != "iterator" {
			s.prepare(attr.Expr)
		}
	}
	for _, inner := range block.Body.Blocks {
		s.checkReferences(inner)
	}
}
