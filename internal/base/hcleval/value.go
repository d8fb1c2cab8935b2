package hcleval

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/policy"
)

// Entry is a string, number or bool as text, and where it was written.
type Entry struct {
	Text   string
	Origin policy.Origin
}

// Evaluated returns an attribute's value. present is false if it is unset, null or
// invalid.
func (b *Body) Evaluated(attr *hclsyntax.Attribute) (value cty.Value, present bool) {
	if attr == nil {
		return cty.NilVal, false
	}
	value, ok := b.Eval(attr.Expr)
	if ok && value.IsNull() {
		// An unset methods or programs allows everything, so null must not be treated as
		// unset.
		b.Errorf(Position(attr.Expr.Range()), "%s is null; give it a value, or leave it out", attr.Name)
		ok = false
	}
	return value, ok
}

// Entry reads a value that must be a string, a number or a bool.
func (b *Body) Entry(value cty.Value, at policy.Origin, what string) (Entry, bool) {
	if b.budget.entries++; b.budget.entries > MaxEntries {
		b.Exhaust(at.Position, fmt.Sprintf("a file is limited to %d entries after evaluation", MaxEntries))
		return Entry{}, false
	}
	switch kind := value.Type(); {
	case value.IsNull():
		b.Errorf(at.Position, "%s cannot be null", what)
	case kind == cty.String:
		return Entry{value.AsString(), at}, true
	case kind == cty.Number:
		if n, accuracy := value.AsBigFloat().Int64(); accuracy == big.Exact {
			return Entry{strconv.FormatInt(n, 10), at}, true
		}
		return Entry{value.AsBigFloat().Text('f', -1), at}, true
	case kind == cty.Bool:
		return Entry{strconv.FormatBool(value.True()), at}, true
	default:
		b.Errorf(at.Position, "%s must be a single value, not a list or an object", what)
	}
	return Entry{}, false
}

// Scalar reads an attribute that has a single value.
func Scalar[T any](b *Body, name string, parse func(Entry) (T, error)) (result T, present bool) {
	attr := b.Attribute(name)
	value, ok := b.Evaluated(attr)
	if !ok {
		return result, false
	}
	e, ok := b.Entry(value, Origin(attr.Expr.Range()), name)
	if !ok {
		return result, false
	}
	result, err := parse(e)
	if err != nil {
		b.Errorf(e.Origin.Position, "%s: %v", name, err)
	}
	return result, err == nil
}

// List reads an attribute whose value is a list. It returns nil only if the attribute is
// unset.
func List[T any](b *Body, name string, parse func(Entry) (T, error)) []T {
	results := []T{}
	isSet := b.Elements(name, func(value cty.Value, expr hclsyntax.Expression) {
		if e, ok := b.Entry(value, Origin(expr.Range()), "an entry of "+name); !ok {
			return
		} else if result, err := parse(e); err != nil {
			b.Errorf(e.Origin.Position, "%v", err)
		} else {
			results = append(results, result)
		}
	})
	if !isSet {
		return nil
	}
	return results
}

// Elements calls add for each element of an attribute whose value is a list, with the
// expression that it came from. It reports whether the attribute is set.
func (b *Body) Elements(name string, add func(cty.Value, hclsyntax.Expression)) bool {
	attr := b.Attribute(name)
	if attr == nil {
		return false
	}
	// In a list literal, each entry has its own position.
	if tuple, ok := attr.Expr.(*hclsyntax.TupleConsExpr); ok {
		for _, expr := range tuple.Exprs {
			if value, ok := b.Eval(expr); ok {
				add(value, expr)
			}
		}
		return true
	}
	value, ok := b.Evaluated(attr)
	switch at := Position(attr.Expr.Range()); {
	case !ok:
	case IsSequence(value.Type()):
		for _, element := range value.Elements() {
			add(element, attr.Expr)
		}
	case value.Type().IsPrimitiveType():
		b.Errorf(at, "%s must be a list; write %[1]s = [%s]", name, b.inline(attr.Expr, value))
	default:
		b.Errorf(at, "%s must be a list, not an object", name)
	}
	return true
}

// IsSequence reports whether a type is a tuple, a list or a set.
func IsSequence(t cty.Type) bool { return t.IsTupleType() || t.IsListType() || t.IsSetType() }

// AsText is the parser for any text.
func AsText(e Entry) (string, error) { return e.Text, nil }

// AsEntry is the parser that keeps a text's position.
func AsEntry(e Entry) (Entry, error) { return e, nil }

// Via adapts a parser that needs no position.
func Via[T any](parse func(string) (T, error)) func(Entry) (T, error) {
	return func(e Entry) (T, error) { return parse(e.Text) }
}

// AsBool is the parser for true and false.
func AsBool(e Entry) (bool, error) {
	word, err := OneOf("value", "true", "false")(e)
	return word == "true", err
}

// OneOf returns a parser for keywords in any letter case.
func OneOf[S ~string](what string, words ...S) func(Entry) (S, error) {
	return func(e Entry) (S, error) {
		if word := S(strings.ToLower(strings.TrimSpace(e.Text))); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("unknown %s %q%s", what, e.Text, Hint(e.Text, words))
	}
}
