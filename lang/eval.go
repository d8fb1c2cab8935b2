package lang

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// maxTreeDepth limits the depth of an expression's syntax tree. One bracket can produce
// several nodes, and a chain of operators is as deep as it is long.
const maxTreeDepth = 4 * maxNesting

// evaluation prepares one expression. It resolves the expression's references, and wraps
// every node to count its cost, because HCL itself sets no limits.
type evaluation struct {
	*scope
	symbols   map[string]map[string]cty.Value
	functions map[string]function.Function
	// bound lists the variables of the enclosing for expressions.
	bound  []string
	depth  int
	failed bool
}

// eval evaluates an expression and reports its errors. It modifies the syntax tree.
func (s *scope) eval(expr hclsyntax.Expression) (cty.Value, bool) {
	if s.budget.exceeded {
		return cty.NilVal, false
	}
	if template, ok := expr.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		if value := template.Parts[0].(*hclsyntax.LiteralValueExpr).Val; value.Type() == cty.String {
			return value, true
		}
	}
	e := &evaluation{scope: s, symbols: map[string]map[string]cty.Value{"var": {}, "local": {}}, functions: map[string]function.Function{}}
	if e.meter(&expr); e.failed {
		return cty.NilVal, false
	}
	value, diags := expr.Value(&hcl.EvalContext{
		Variables: map[string]cty.Value{"var": cty.ObjectVal(e.symbols["var"]), "local": cty.ObjectVal(e.symbols["local"])},
		Functions: e.functions,
	})
	if s.budget.exceeded || !s.report(diags, expr.Range()) {
		return cty.NilVal, false
	}
	if !value.IsWhollyKnown() {
		s.errorf(position(expr.Range()), "this expression has no value")
		return cty.NilVal, false
	}
	return value, true
}

// meter wraps expressions, and all of their children, in [metered] nodes.
func (e *evaluation) meter(slots ...*hclsyntax.Expression) { e.meterAs(result, slots...) }

func (e *evaluation) meterAs(use role, slots ...*hclsyntax.Expression) {
	for _, slot := range slots {
		if *slot != nil {
			e.descend(*slot)
			*slot = &metered{Expression: *slot, loader: e.loader, role: use}
		}
	}
}

func (e *evaluation) meterEach(use role, exprs []hclsyntax.Expression) {
	for i := range exprs {
		e.meterAs(use, &exprs[i])
	}
}

func (e *evaluation) descend(expr hclsyntax.Expression) {
	e.depth++
	defer func() { e.depth-- }()
	if e.depth > maxTreeDepth {
		e.exhaust(position(expr.StartRange()), fmt.Sprintf("nesting is limited to %d, and a chain of operators to %d", maxNesting, maxTreeDepth))
		e.failed = true
		return
	}
	switch x := expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		e.refer(x)
		e.traverse(x.Traversal)
	case *hclsyntax.FunctionCallExpr:
		e.call(x)
	case *hclsyntax.ForExpr:
		e.meter(&x.CollExpr)
		e.bound = append(e.bound, x.KeyVar, x.ValVar)
		e.meter(&x.KeyExpr, &x.ValExpr, &x.CondExpr)
		e.bound = e.bound[:len(e.bound)-2]
	case *hclsyntax.ObjectConsExpr:
		for i := range x.Items {
			e.meter(&x.Items[i].KeyExpr, &x.Items[i].ValueExpr)
		}
	case *hclsyntax.ObjectConsKeyExpr:
		if x.ForceNonLiteral || hcl.ExprAsKeyword(x.Wrapped) == "" {
			e.descend(x.Wrapped)
		}
	case *hclsyntax.ConditionalExpr:
		e.meter(&x.Condition)
		e.meterAs(operand, &x.TrueResult, &x.FalseResult)
	case *hclsyntax.BinaryOpExpr:
		if x.Op == hclsyntax.OpEqual || x.Op == hclsyntax.OpNotEqual {
			e.meter(&x.LHS, &x.RHS)
		} else {
			e.meterAs(number, &x.LHS, &x.RHS)
		}
	case *hclsyntax.UnaryOpExpr:
		e.meterAs(number, &x.Val)
	case *hclsyntax.IndexExpr:
		// Indexing is not charged for the size of the whole collection.
		e.descend(x.Collection)
		e.meterAs(number, &x.Key)
	case *hclsyntax.RelativeTraversalExpr:
		e.meter(&x.Source)
		e.traverse(x.Traversal)
	case *hclsyntax.SplatExpr:
		e.meter(&x.Source, &x.Each)
	case *hclsyntax.ParenthesesExpr:
		e.descend(x.Expression)
	case *hclsyntax.TupleConsExpr:
		e.meterEach(result, x.Exprs)
	case *hclsyntax.TemplateExpr:
		e.meterEach(result, x.Parts)
	case *hclsyntax.TemplateJoinExpr:
		e.meter(&x.Tuple)
	case *hclsyntax.TemplateWrapExpr:
		e.meter(&x.Wrapped)
	}
}

// traverse checks the constant keys of a.b[0]["c"], which are not nodes.
func (e *evaluation) traverse(steps hcl.Traversal) {
	at := position(steps.SourceRange())
	if len(steps) > maxNesting+2 {
		e.exhaust(at, fmt.Sprintf("nesting is limited to %d", maxNesting))
	}
	for _, step := range steps {
		if key, ok := step.(hcl.TraverseIndex); ok && e.chargeValue(key.Key, at) {
			e.checkNumerals(key.Key, at)
		}
	}
	e.failed = e.failed || e.budget.exceeded
}

func (e *evaluation) refer(x *hclsyntax.ScopeTraversalExpr) {
	root := x.Traversal.RootName()
	if slices.Contains(e.bound, root) {
		return
	}
	var attr hcl.TraverseAttr
	if len(x.Traversal) > 1 {
		attr, _ = x.Traversal[1].(hcl.TraverseAttr)
	}
	if root == "HOME" || root == "PWD" {
		anchor := "~/"
		if root == "PWD" {
			anchor = "./"
		}
		e.errorf(position(x.SrcRange), "%s is not a value, since no expression reads the environment; start the path with %s", root, anchor)
		e.failed = true
		return
	}
	if e.symbols[root] == nil || attr.Name == "" {
		e.errorf(position(x.SrcRange), "%s is not a value; write a string in double quotes, a variable as var.NAME, a local as local.NAME, and a literal ${ as $${",
			x.SrcRange.SliceBytes(e.file.Sources[x.SrcRange.Filename]))
		e.failed = true
		return
	}
	value, ok := e.lookup(root+"."+attr.Name, x.SrcRange)
	e.symbols[root][attr.Name], e.failed = value, e.failed || !ok
}

func (e *evaluation) call(x *hclsyntax.FunctionCallExpr) {
	e.meterEach(operand, x.Args)
	if f, ok := functions()[x.Name]; ok {
		e.functions[x.Name] = e.meterFunction(x.Name, f, position(x.NameRange))
		return
	}
	e.failed = true
	if slices.Contains([]string{"file", "templatefile", "fileset", "env", "getenv", "timestamp", "uuid", "pathexpand", "abspath"}, x.Name) {
		e.errorf(position(x.NameRange), "there is no function %q: no expression reads the environment, the clock or a file; declare a variable and pass the value in it", x.Name)
	} else if !e.tooManyErrors() {
		e.errorf(position(x.NameRange), "there is no function %q%s", x.Name, hint(x.Name, slices.Sorted(maps.Keys(functions()))))
	}
}
