package lang

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/policy"
)

// variable is a variable block.
type variable struct {
	*symbol
	name string
	kind cty.Type
	// blame is where an error in the value is reported, and what names the value there.
	blame       policy.Position
	what        string
	validations []validation
}

type validation struct{ condition, message *hclsyntax.Attribute }

func (s *scope) declareVariable(b *hcleval.Body) {
	name := b.Label
	if !hclsyntax.ValidIdentifier(name) {
		s.Errorf(b.Origin.Position, "a variable's name is a letter followed by letters, digits, _ and -, which %q is not", name)
	}
	v := &variable{symbol: s.declare("var."+name, b.Origin), name: name, kind: cty.DynamicPseudoType}
	s.variables = append(s.variables, v)
	hcleval.Scalar(b, "description", hcleval.AsText)
	kind, fallback := b.Attribute("type"), b.Attribute("default")
	b.Block("validation", v.readValidation)
	if kind != nil {
		var diags hcl.Diagnostics
		if v.kind, diags = typeexpr.TypeConstraint(kind.Expr); !s.Report(diags, kind.SrcRange) {
			return
		}
	}
	if fallback != nil {
		v.blame, v.what = hcleval.Position(fallback.Expr.Range()), "the default of "+v.Name
		if value, ok := (&scope{loader: s.loader}).expressions().Eval(fallback.Expr); ok {
			v.value, v.valid = s.Convert(value, v.kind, v.blame, v.what)
		}
	}
	if given, ok := varset.Get(s.doc.given, name); ok {
		s.assign(v, given)
	} else if fallback == nil {
		s.reportUnset(v)
	}
}

func (v *variable) readValidation(b *hcleval.Body) {
	rule := validation{b.Attribute("condition"), b.Attribute("error_message")}
	b.Require("condition", v.Name+` != ""`)
	if rule.condition != nil && rule.message != nil {
		v.validations = append(v.validations, rule)
	}
}

// assign replaces a variable's default.
func (s *scope) assign(v *variable, given varset.Value) {
	v.blame, v.what = v.Origin.Position, "the value given for "+v.Name
	value, ok := given.Typed, true
	switch {
	case s.caller != nil && s.caller.sets(v.name):
		v.blame = given.At
	case !given.IsText():
		v.what += " at " + given.At.String()
	case v.kind.IsPrimitiveType(), v.kind == cty.DynamicPseudoType && (!v.valid || v.value.IsNull() || v.value.Type() == cty.String):
		value = cty.StringVal(given.Text)
	default:
		value, ok = s.EvalText(given.Text)
	}
	if v.valid = false; ok {
		v.value, v.valid = s.Convert(value, v.kind, v.blame, v.what)
		return
	}
	kind := v.kind
	if kind == cty.DynamicPseudoType && v.value.Type() != cty.NilType {
		kind = v.value.Type()
	}
	s.Errorf(v.blame, "%s is not valid HCL; write it as in '%s=%s'", v.what, v.name, example(kind))
}

func (s *scope) reportUnset(v *variable) {
	switch {
	case s.caller != nil:
		s.Errorf(s.caller.Origin.Position, "%s (%s) has no value; give it a default, or pass one as in { policy = %s, vars = { %s = %s } }",
			v.Name, v.Origin, hcleval.Literal(cty.StringVal(s.caller.Text)), v.name, example(v.kind))
	case !s.takesVars:
		s.Errorf(v.Origin.Position, "%s has no value; give it a default", v.Name)
	case v.kind == cty.String || v.kind == cty.DynamicPseudoType:
		s.Errorf(v.Origin.Position, "%s has no value; give it a default, or set the variable as %s=VALUE", v.Name, v.name)
	default:
		s.Errorf(v.Origin.Position, "%s has no value; give it a default, or set the variable as in '%s=%s'", v.Name, v.name, example(v.kind))
	}
}

// example returns a value of a type, in HCL.
func example(t cty.Type) string {
	var parts []string
	switch {
	case t == cty.Number:
		return "1"
	case t == cty.Bool:
		return "true"
	case t.IsListType() || t.IsSetType():
		return "[" + example(t.ElementType()) + "]"
	case t.IsMapType():
		return "{ KEY = " + example(t.ElementType()) + " }"
	case t.IsTupleType():
		for _, element := range t.TupleElementTypes() {
			parts = append(parts, example(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case t.IsObjectType():
		for _, name := range slices.Sorted(maps.Keys(t.AttributeTypes())) {
			parts = append(parts, name+" = "+example(t.AttributeType(name)))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	}
	return `"VALUE"`
}

// validate checks a variable's value against its validation blocks, which can refer to any
// variable or local.
func (s *scope) validate(v *variable) {
	if !v.valid {
		return
	}
	// A variable that only its own validation refers to is still unused.
	s.validating = v.symbol
	defer func() { s.validating = nil }()
	b, holds := s.expressions().Body(nil, "validation"), true
	for _, rule := range v.validations {
		at := hcleval.Position(rule.condition.Expr.Range())
		result, ok := b.Eval(rule.condition.Expr)
		before := s.ErrorCount()
		failed := ok && !s.IsTrue(result, at) && s.ErrorCount() == before
		var message hcleval.Entry
		if value, ok := b.Evaluated(rule.message); ok {
			message, _ = b.Entry(value, hcleval.Origin(rule.message.Expr.Range()), "error_message")
		}
		if failed {
			s.Errorf(v.blame, "%s fails the validation at %s: %s", v.what, at, strings.TrimSpace(message.Text))
			holds = false
		}
	}
	v.valid = holds
}

// fingerprint returns a text that is equal for two evaluations of a file only if their variables are.
func (s *scope) fingerprint() string {
	var b strings.Builder
	for _, v := range s.variables {
		if v.valid {
			fmt.Fprintf(&b, "%#v %s", v.value.Type(), hcleval.Literal(v.value))
		}
		b.WriteByte(0)
	}
	return b.String()
}

// checkVars rejects a value for a variable that the file does not declare.
func (d *document) checkVars(opts Options) error {
	if opts.IgnoreUndeclared || d.broken {
		return nil
	}
	var names []string
	for _, variable := range d.variables {
		names = append(names, variable.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Vars)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("a value is given for the variable %q, which the file does not declare%s", name, hcleval.Hint(name, names))
		}
	}
	return nil
}
