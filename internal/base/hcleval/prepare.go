package hcleval

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/policy"
)

// maxTreeDepth limits the depth of an expression's syntax tree. One bracket can produce
// several nodes, and a chain of operators is as deep as it is long.
const maxTreeDepth = 4 * MaxNesting

// preparation checks the references and calls of one expression, and wraps every node to
// count its cost, because HCL itself sets no limits.
type preparation struct {
	*Evaluator
	// refer checks a reference to anything but the variable of a for expression.
	refer func(*hclsyntax.ScopeTraversalExpr) bool
	// input names a variable whose value the caller supplies, and which contains no set. It may be empty.
	input string
	// calls has a position for each function that is called.
	calls map[string]policy.Position
	// bound lists the variables of the enclosing for expressions.
	bound []string
	// boundUses lists the references to those variables.
	boundUses []*hclsyntax.ScopeTraversalExpr
	// loop is told of each for expression over a part of the input, with the references in its body.
	loop func(collection *hclsyntax.ScopeTraversalExpr, element string, body []*hclsyntax.ScopeTraversalExpr)

	depth  int
	failed bool
}

// meter wraps expressions, and all of their children, in [metered] nodes.
func (e *preparation) meter(slots ...*hclsyntax.Expression) { e.meterAs(result, slots...) }

func (e *preparation) meterAs(use role, slots ...*hclsyntax.Expression) {
	for _, slot := range slots {
		if *slot != nil {
			expr := unmetered(*slot)
			e.descend(expr)
			*slot = &metered{Expression: expr, role: use}
		}
	}
}

func (e *preparation) meterEach(use role, exprs []hclsyntax.Expression) {
	for i := range exprs {
		e.meterAs(use, &exprs[i])
	}
}

func (e *preparation) descend(expr hclsyntax.Expression) {
	e.depth++
	defer func() { e.depth-- }()
	if e.depth > maxTreeDepth {
		e.Exhaust(Position(expr.StartRange()), fmt.Sprintf("nesting is limited to %d, and a chain of operators to %d", MaxNesting, maxTreeDepth))
		e.failed = true
		return
	}
	switch x := expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		if slices.Contains(e.bound, x.Traversal.RootName()) {
			e.boundUses = append(e.boundUses, x)
		} else if !e.refer(x) {
			e.failed = true
		}
		e.traverse(x.Traversal)
	case *hclsyntax.FunctionCallExpr:
		e.call(x)
	case *hclsyntax.ForExpr:
		e.forLoop(x)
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

func (e *preparation) forLoop(x *hclsyntax.ForExpr) {
	ref, ok := x.CollExpr.(*hclsyntax.ScopeTraversalExpr)
	overInput := ok && ref.Traversal.RootName() == e.input && !slices.Contains(e.bound, e.input)
	// Each round is charged, so a large input need not be charged for its size too.
	if overInput {
		e.descend(ref)
	} else {
		e.meter(&x.CollExpr)
	}
	earlier := len(e.boundUses)
	e.bound = append(e.bound, x.KeyVar, x.ValVar)
	e.meter(&x.KeyExpr, &x.ValExpr, &x.CondExpr)
	e.bound = e.bound[:len(e.bound)-2]
	if overInput {
		e.loop(ref, x.ValVar, e.boundUses[earlier:])
	}
}

// traverse checks the constant keys of a.b[0]["c"], which are not nodes.
func (e *preparation) traverse(steps hcl.Traversal) {
	at := Position(steps.SourceRange())
	if len(steps) > MaxNesting+2 {
		e.Exhaust(at, fmt.Sprintf("nesting is limited to %d", MaxNesting))
	}
	for _, step := range steps {
		if key, ok := step.(hcl.TraverseIndex); ok && e.chargeValue(key.Key, at) {
			e.checkNumerals(key.Key, at)
		}
	}
	e.failed = e.failed || e.budget.exceeded
}

func (e *preparation) call(x *hclsyntax.FunctionCallExpr) {
	if isLazy(x.Name) {
		e.meterEach(result, x.Args)
	} else {
		e.meterEach(operand, x.Args)
	}
	if _, ok := functions()[x.Name]; ok {
		if e.calls == nil {
			e.calls = map[string]policy.Position{}
		}
		e.calls[x.Name] = Position(x.NameRange)
		return
	}
	e.failed = true
	if slices.Contains([]string{"file", "templatefile", "fileset", "env", "getenv", "timestamp", "uuid", "pathexpand", "abspath"}, x.Name) {
		e.Errorf(Position(x.NameRange), "there is no function %q: no expression reads the environment, the clock or a file; declare a variable and pass the value in it", x.Name)
	} else if !e.TooManyErrors() {
		e.Errorf(Position(x.NameRange), "there is no function %q%s", x.Name, Hint(x.Name, slices.Sorted(maps.Keys(functions()))))
	}
}
