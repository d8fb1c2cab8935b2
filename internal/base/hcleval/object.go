package hcleval

import (
	"cmp"
	"iter"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/policy"
)

// Field is one key of an object, with its value and the place where it was written.
type Field struct {
	Key    string
	Value  cty.Value
	Origin policy.Origin
}

// Object reads an attribute whose value is an object, and returns its fields in the order of
// their keys. example is such an object, for the error message.
func Object(b *Body, name, example string) []Field {
	attr := b.Attribute(name)
	value, ok := b.Evaluated(attr)
	if !ok {
		return nil
	}
	if !IsObject(value.Type()) {
		b.Errorf(Position(attr.Expr.Range()), "%s must be an object, as in %[1]s = %s", name, example)
		return nil
	}
	return b.Fields(value, attr.Expr)
}

// Pair is a field whose value is a string, a number or a bool.
type Pair struct {
	Key string
	Entry
}

// Map is like [Object], for an object of single values.
func Map(b *Body, name, example string) []Pair {
	prefix := name + "."
	if b.Label == "" {
		prefix = b.Title + "." + prefix
	}
	var pairs []Pair
	for _, field := range Object(b, name, example) {
		if e, ok := b.Entry(field.Value, field.Origin, prefix+field.Key); ok {
			pairs = append(pairs, Pair{field.Key, e})
		}
	}
	return pairs
}

// IsObject reports whether a type is an object or a map.
func IsObject(t cty.Type) bool { return t.IsObjectType() || t.IsMapType() }

// Fields returns the fields of the object that expr evaluated to. It reports a key that is
// written twice: HCL lets the last one win, which would make order matter.
func (ev *Evaluator) Fields(object cty.Value, expr hclsyntax.Expression) []Field {
	origins := map[string]policy.Origin{}
	for key, item := range ev.Items(expr) {
		at := Origin(item.KeyExpr.Range())
		if first, twice := origins[key]; twice {
			ev.Errorf(at.Position, "%s is already set at %s", key, first)
		}
		origins[key] = at
	}
	var fields []Field
	for key, value := range object.Elements() {
		fields = append(fields, Field{key.AsString(), value, cmp.Or(origins[key.AsString()], Origin(expr.Range()))})
	}
	return fields
}

// Items yields the items of an object literal, each with its key as it is written. For any
// other expression it yields nothing.
func (ev *Evaluator) Items(expr hclsyntax.Expression) iter.Seq2[string, hclsyntax.ObjectConsItem] {
	return func(yield func(string, hclsyntax.ObjectConsItem) bool) {
		object, ok := unmetered(expr).(*hclsyntax.ObjectConsExpr)
		for i := 0; ok && i < len(object.Items); i++ {
			ok = yield(strings.Trim(ev.text(object.Items[i].KeyExpr.Range()), `"`), object.Items[i])
		}
	}
}

func (ev *Evaluator) text(r hcl.Range) string { return string(r.SliceBytes(ev.Sources[r.Filename])) }
