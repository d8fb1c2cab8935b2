package lang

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

// entry is a string, number or bool as text, and where it was written.
type entry struct {
	text   string
	origin policy.Origin
}

// evaluated returns an attribute's value. present is false if it is unset, null or
// invalid.
func (b *body) evaluated(attr *hclsyntax.Attribute) (value cty.Value, present bool) {
	if attr == nil {
		return cty.NilVal, false
	}
	value, ok := b.eval(attr.Expr)
	if ok && value.IsNull() {
		// An unset methods or programs allows everything, so null must not be treated as
		// unset.
		b.errorf(position(attr.Expr.Range()), "%s is null; give it a value, or leave it out", attr.Name)
		ok = false
	}
	return value, ok
}

// entry reads a value that must be a string, a number or a bool.
func (b *body) entry(value cty.Value, at policy.Origin, what string) (entry, bool) {
	if b.budget.entries++; b.budget.entries > maxEntries {
		b.exhaust(at.Position, fmt.Sprintf("a policy file is limited to %d entries after evaluation", maxEntries))
		return entry{}, false
	}
	switch kind := value.Type(); {
	case value.IsNull():
		b.errorf(at.Position, "%s cannot be null", what)
	case kind == cty.String:
		return entry{value.AsString(), at}, true
	case kind == cty.Number:
		if n, accuracy := value.AsBigFloat().Int64(); accuracy == big.Exact {
			return entry{strconv.FormatInt(n, 10), at}, true
		}
		return entry{value.AsBigFloat().Text('f', -1), at}, true
	case kind == cty.Bool:
		return entry{strconv.FormatBool(value.True()), at}, true
	default:
		b.errorf(at.Position, "%s must be a single value, not a list or an object", what)
	}
	return entry{}, false
}

// scalar reads an attribute that has a single value.
func scalar[T any](b *body, name string, parse func(entry) (T, error)) (result T, present bool) {
	attr := b.attribute(name)
	value, ok := b.evaluated(attr)
	if !ok {
		return result, false
	}
	e, ok := b.entry(value, origin(attr.Expr.Range()), name)
	if !ok {
		return result, false
	}
	result, err := parse(e)
	if err != nil {
		b.errorf(e.origin.Position, "%s: %v", name, err)
	}
	return result, err == nil
}

// list reads an attribute whose value is a list. It returns nil only if the attribute is
// unset.
func list[T any](b *body, name string, parse func(entry) (T, error)) []T {
	attr := b.attribute(name)
	if attr == nil {
		return nil
	}
	results := []T{}
	add := func(value cty.Value, at policy.Origin) {
		if e, ok := b.entry(value, at, "an entry of "+name); !ok {
			return
		} else if result, err := parse(e); err != nil {
			b.errorf(at.Position, "%v", err)
		} else {
			results = append(results, result)
		}
	}
	// In a list literal, each entry has its own position.
	if tuple, ok := attr.Expr.(*hclsyntax.TupleConsExpr); ok {
		for _, expr := range tuple.Exprs {
			if value, ok := b.eval(expr); ok {
				add(value, origin(expr.Range()))
			}
		}
		return results
	}
	value, ok := b.evaluated(attr)
	switch at := origin(attr.Expr.Range()); {
	case !ok:
	case isSequence(value.Type()):
		for _, element := range value.Elements() {
			add(element, at)
		}
	case value.Type().IsPrimitiveType():
		b.errorf(at.Position, "%s must be a list; write %[1]s = [%s]", name, literal(value))
	default:
		b.errorf(at.Position, "%s must be a list, not an object", name)
	}
	return results
}

func isSequence(t cty.Type) bool { return t.IsTupleType() || t.IsListType() || t.IsSetType() }

func asText(e entry) (string, error) { return e.text, nil }

func asEntry(e entry) (entry, error) { return e, nil }

// via adapts a parser that needs no position.
func via[T any](parse func(string) (T, error)) func(entry) (T, error) {
	return func(e entry) (T, error) { return parse(e.text) }
}

func asBool(e entry) (bool, error) {
	word, err := oneOf("value", "true", "false")(e)
	return word == "true", err
}

// oneOf returns a parser for keywords in any letter case.
func oneOf[S ~string](what string, words ...S) func(entry) (S, error) {
	return func(e entry) (S, error) {
		if word := S(strings.ToLower(strings.TrimSpace(e.text))); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("unknown %s %q%s", what, e.text, hint(e.text, words))
	}
}
