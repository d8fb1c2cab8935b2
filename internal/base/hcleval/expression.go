package hcleval

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/sbxc/sbxc/policy"
)

// Expression is an expression over one variable, whose value is supplied later. It is safe
// for concurrent use.
type Expression struct {
	// Origin is where the expression starts.
	Origin policy.Origin
	// Uses lists each reference to an attribute of the variable, such as the labels of
	// policy.labels.owner. Check them against the attributes that exist, since try and can
	// hide a misspelt one.
	Uses []Entry
	// UsesWhole means that the variable is also used in some other way, so any attribute may be needed.
	UsesWhole bool
	// ElementUses has those of Uses that only loop over a list and read attributes of its elements, with
	// these attributes. For [for g in policy.grants : g.target] that is target.
	ElementUses map[Entry][]string

	root    string
	syntax  hclsyntax.Expression
	calls   map[string]policy.Position
	sources map[string][]byte
}

// Compile reads an attribute as an expression over the variable root. It returns nil if the
// attribute is unset or has errors, which it reports.
func (b *Body) Compile(name, root string) *Expression {
	attr := b.Attribute(name)
	if attr == nil {
		return nil
	}
	at := attr.Expr.Range()
	x := &Expression{Origin: Origin(at), root: root, syntax: attr.Expr, sources: map[string][]byte{at.Filename: b.Sources[at.Filename]}}
	x.ElementUses = map[Entry][]string{}
	e := &preparation{Evaluator: b.Evaluator, input: root, refer: func(ref *hclsyntax.ScopeTraversalExpr) bool {
		switch attribute := firstAttribute(ref); {
		case ref.Traversal.RootName() != root:
			b.Errorf(Position(ref.SrcRange), "%s is not a value; write a string in double quotes, and an attribute as %s.NAME", b.text(ref.SrcRange), root)
			return false
		case attribute == "":
			x.UsesWhole = true
		default:
			x.Uses = append(x.Uses, Entry{attribute, Origin(ref.SrcRange)})
		}
		return true
	}}
	e.loop = x.addElementUses
	if e.meter(&x.syntax); e.failed {
		return nil
	}
	x.calls = e.calls
	return x
}

func (x *Expression) addElementUses(collection *hclsyntax.ScopeTraversalExpr, element string, body []*hclsyntax.ScopeTraversalExpr) {
	var attributes []string
	for _, ref := range body {
		if ref.Traversal.RootName() == element {
			attributes = append(attributes, firstAttribute(ref))
		}
	}
	if len(collection.Traversal) == 2 && !slices.Contains(attributes, "") {
		x.ElementUses[Entry{firstAttribute(collection), Origin(collection.SrcRange)}] = attributes
	}
}

// Holds evaluates the expression as a condition, with a full budget. The error is the first
// one that occurs, with its position.
func (x *Expression) Holds(root cty.Value) (bool, error) {
	ev := &Evaluator{Sources: x.sources}
	value, ok := ev.run(x.syntax, x.calls, map[string]cty.Value{x.root: root})
	holds := ok && ev.IsTrue(value, x.Origin.Position)
	if len(ev.diagnostics) > 0 {
		d := ev.diagnostics[0]
		return false, fmt.Errorf("%s:%d:%d: %s", d.File, d.Line, d.Column, d.Message)
	}
	return holds, nil
}

// IsTrue reports whether the value of a condition is true. A value that is not a bool is an error.
func (ev *Evaluator) IsTrue(value cty.Value, at policy.Position) bool {
	value, err := convert.Convert(value, cty.Bool)
	if err != nil || value.IsNull() {
		ev.Errorf(at, "a condition must be true or false")
		return false
	}
	return value.True()
}
