package lang

import (
	"cmp"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
)

const parentExample = `{ policy = "./NAME.sbx", vars = { NAME = "value" } }`

// parentRef is an entry of extends. Its text names the parent.
type parentRef struct {
	hcleval.Entry
	// vars are the values for the parent's variables.
	vars varset.Set
}

func (ref *parentRef) sets(name string) bool {
	_, ok := varset.Get(ref.vars, name)
	return ok
}

func (k *block) decodeExtends(b *hcleval.Body) {
	b.Elements("extends", func(value cty.Value, expr hclsyntax.Expression) {
		if !value.IsNull() && hcleval.IsObject(value.Type()) {
			k.decodeParentObject(b, value, expr)
		} else if e, ok := b.Entry(value, hcleval.Origin(expr.Range()), "an entry of extends"); ok {
			k.extends = append(k.extends, parentRef{Entry: e})
		}
	})
}

func (k *block) decodeParentObject(b *hcleval.Body, object cty.Value, expr hclsyntax.Expression) {
	before, at := b.ErrorCount(), hcleval.Origin(expr.Range())
	varsExpr := expr
	for key, item := range b.Items(expr) {
		if key == "vars" {
			varsExpr = item.ValueExpr
		}
	}
	var ref parentRef
	named := false
	for _, field := range b.Fields(object, expr) {
		switch {
		case field.Key == "policy":
			ref.Entry, named = b.Entry(field.Value, at, "policy")
		case field.Key != "vars":
			b.Errorf(field.Origin.Position, "an entry of extends has no attribute %q%s", field.Key, hcleval.Hint(field.Key, []string{"policy", "vars"}))
		case field.Value.IsNull() || !hcleval.IsObject(field.Value.Type()):
			b.Errorf(field.Origin.Position, `vars must be an object, as in vars = { NAME = "value" }`)
		default:
			ref.vars = varset.Fields(at.File, b.Fields(field.Value, varsExpr))
		}
	}
	switch {
	case b.ErrorCount() > before:
	case !named:
		b.Errorf(at.Position, "this entry of extends needs policy, as in %s", parentExample)
	default:
		k.extends = append(k.extends, ref)
	}
}

// instance returns a file as it evaluates with an entry's values. It returns nil if the file
// or the values have errors that make its policies unknown.
func (l *loader) instance(from, doc *document, ref *parentRef) *document {
	if doc.path == from.path {
		// Within one file, the variables that the entry does not set keep their values.
		doc = from
	}
	switch {
	case doc.broken:
		return nil
	case ref.vars.Len() == 0 && doc.evaluated:
		return doc
	case ref.vars.Len() == 0 && doc.withDefaults != nil:
		return doc.withDefaults
	}
	// Without values and without errors, a file is evaluated only once.
	before := l.ErrorCount()
	if (ref.vars.Len() > 0 || before > 0) && !l.ChargeRepeat(len(doc.text)+4*doc.given.Len(), ref.Origin.Position) {
		return nil
	}
	instance := l.evaluate(doc, doc.given.With(ref.vars), ref)
	if ref.vars.Len() == 0 {
		doc.withDefaults = instance
	} else if instance != nil && l.ErrorCount() > before {
		// The errors are at the parent's lines, which do not show whose values they had.
		l.Errorf(ref.Origin.Position, "%q has errors with these values", ref.Text)
	}
	return instance
}

// checkPassed reports each of an entry's values whose variable the file does not declare.
func (s *scope) checkPassed(ref *parentRef) {
	names := make([]string, len(s.variables))
	for i, v := range s.variables {
		names[i] = v.name
	}
	for _, name := range ref.vars.Names() {
		if value, _ := varset.Get(ref.vars, name); s.symbols["var."+name] == nil && !s.TooManyErrors() {
			s.Errorf(value.At, "%q declares no variable %q%s", ref.Text, name, cmp.Or(hcleval.Hint(name, names), "; leave vars out"))
		}
	}
}
