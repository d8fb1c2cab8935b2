package hcleval

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/sbxc/sbxc/policy"
)

// Scope is what the expressions of a block can refer to.
type Scope struct {
	*Evaluator
	// Lookup returns the value of var.NAME or local.NAME, and reports why if there is none. If
	// it is nil, the file has no variables or locals.
	Lookup func(name string, at hcl.Range) (cty.Value, bool)
	// iterators has the current element of each enclosing dynamic block.
	iterators map[string]cty.Value
}

// Eval evaluates an expression and reports its errors. It modifies the syntax tree, which can
// be evaluated again, but not concurrently.
func (s *Scope) Eval(expr hclsyntax.Expression) (cty.Value, bool) {
	if s.budget.exceeded {
		return cty.NilVal, false
	}
	if template, ok := expr.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		if value := template.Parts[0].(*hclsyntax.LiteralValueExpr).Val; value.Type() == cty.String {
			return value, true
		}
	}
	expr, calls, variables := s.prepare(expr)
	if expr == nil {
		return cty.NilVal, false
	}
	return s.run(expr, calls, variables)
}

// prepare returns an expression that counts its cost, with its calls and the variables that
// it needs. The expression is nil if there are errors.
func (s *Scope) prepare(expr hclsyntax.Expression) (hclsyntax.Expression, map[string]policy.Position, map[string]cty.Value) {
	symbols, variables := map[string]map[string]cty.Value{}, map[string]cty.Value{}
	e := &preparation{Evaluator: s.Evaluator, refer: func(x *hclsyntax.ScopeTraversalExpr) bool {
		root := x.Traversal.RootName()
		element, ok := s.iterators[root]
		if !ok {
			return s.resolve(x, symbols)
		}
		variables[root] = element
		if name := firstAttribute(x); name != "" && name != "key" && name != "value" {
			s.Errorf(Position(x.SrcRange), "%s has only key and value; write %[1]s.value.%s", root, name)
			return false
		}
		return true
	}}
	if e.meter(&expr); e.failed {
		return nil, nil, nil
	}
	for root, values := range symbols {
		variables[root] = cty.ObjectVal(values)
	}
	return expr, e.calls, variables
}

// resolve adds the value of a reference to symbols, under its root and its name.
func (s *Scope) resolve(x *hclsyntax.ScopeTraversalExpr, symbols map[string]map[string]cty.Value) bool {
	root, name, at := x.Traversal.RootName(), firstAttribute(x), Position(x.SrcRange)
	switch {
	case root == "HOME":
		s.Errorf(at, "HOME is not a value, since no expression reads the environment; start the path with ~/")
	case root == "PWD":
		s.Errorf(at, "PWD is not a value, since no expression reads the environment; start the path with ./")
	case s.Lookup == nil:
		s.Errorf(at, "%s is not a value, since this file has no variables; write a string in double quotes, and a literal ${ as $${", s.text(x.SrcRange))
	case len(s.iterators) > 0 && (name == "key" || name == "value") && root != "var" && root != "local":
		s.Errorf(at, "%s is not the iterator of a dynamic block%s", root, Hint(root, slices.Sorted(maps.Keys(s.iterators))))
	case root != "var" && root != "local" || name == "":
		s.Errorf(at, "%s is not a value; write a string in double quotes, a variable as var.NAME, a local as local.NAME, and a literal ${ as $${", s.text(x.SrcRange))
	default:
		value, ok := s.Lookup(root+"."+name, x.SrcRange)
		if symbols[root] == nil {
			symbols[root] = map[string]cty.Value{}
		}
		symbols[root][name] = value
		return ok
	}
	return false
}

// firstAttribute returns the b of a.b.c, or "" if the reference has another form.
func firstAttribute(x *hclsyntax.ScopeTraversalExpr) string {
	if len(x.Traversal) < 2 {
		return ""
	}
	attr, _ := x.Traversal[1].(hcl.TraverseAttr)
	return attr.Name
}

// run evaluates a prepared expression.
func (ev *Evaluator) run(expr hclsyntax.Expression, calls map[string]policy.Position, variables map[string]cty.Value) (cty.Value, bool) {
	variables[evaluatorKey] = cty.CapsuleVal(evaluatorType(), ev)
	ctx := &hcl.EvalContext{Variables: variables, Functions: map[string]function.Function{}}
	for name, at := range calls {
		if ctx.Functions[name] = functions()[name]; !isLazy(name) {
			ctx.Functions[name] = ev.meterFunction(name, functions()[name], at)
		}
	}
	value, diags := expr.Value(ctx)
	if ev.budget.exceeded || !ev.Report(diags, expr.Range()) {
		return cty.NilVal, false
	}
	if !value.IsWhollyKnown() {
		ev.Errorf(Position(expr.Range()), "this expression has no value")
		return cty.NilVal, false
	}
	return value, true
}
