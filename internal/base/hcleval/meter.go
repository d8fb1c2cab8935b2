package hcleval

import (
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/policy"
)

// role is what HCL does with a node's value next.
type role uint8

const (
	result role = iota
	// operand is converted to another type, which takes time quadratic in a tuple's length.
	operand
	// number may be converted to a number, however many digits that takes.
	number
)

// The costs in steps, in proportion to the time that each operation takes.
const (
	nodeCost       = 2
	integerCost    = 12
	fractionCost   = 200
	setElementCost = 20
	errorCost      = 1000
	// maxExponent is in bits. Printing a number takes time quadratic in it.
	maxExponent = 256
)

// metered charges for a node and for the full size of its value, so that neither loops nor
// values that share their parts can exceed the budget.
type metered struct {
	hclsyntax.Expression
	role role
}

func unmetered(expr hclsyntax.Expression) hclsyntax.Expression {
	if m, ok := expr.(*metered); ok {
		return m.Expression
	}
	return expr
}

// evaluatorKey is the variable that carries the evaluator to the nodes, so that a syntax tree
// has no state and can be shared. No expression can spell it.
const evaluatorKey = ""

var evaluatorType = sync.OnceValue(func() cty.Type { return cty.Capsule("evaluator", reflect.TypeFor[Evaluator]()) })

func evaluatorOf(ctx *hcl.EvalContext) *Evaluator {
	for ctx.Parent() != nil {
		ctx = ctx.Parent()
	}
	return ctx.Variables[evaluatorKey].EncapsulatedValue().(*Evaluator)
}

func (m *metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	ev, at := evaluatorOf(ctx), Position(m.StartRange())
	if !ev.Charge(nodeCost, at) {
		return cty.DynamicVal, nil
	}
	value, diags := m.Expression.Value(ctx)
	ok := ev.Charge(errorCost*len(diags), at) && ev.chargeValue(value, at)
	if ok && m.role == operand {
		value = asList(value)
		ok = ev.chargeOperand(value, at)
	}
	if ok && m.role == number {
		ok = ev.checkNumerals(value, at)
	}
	if !ok {
		return cty.DynamicVal, nil
	}
	return value, diags
}

// Exhaust reports a limit once, and stops all evaluation.
func (ev *Evaluator) Exhaust(at policy.Position, message string) {
	if !ev.budget.exceeded {
		ev.Errorf(at, "%s", message)
	}
	ev.budget.exceeded = true
}

// Charge counts steps against the evaluation limit, and reports whether they are within it.
func (ev *Evaluator) Charge(steps int, at policy.Position) bool {
	if ev.budget.steps += min(steps, maxSteps+1); ev.budget.steps > maxSteps && !ev.budget.exceeded {
		ev.Exhaust(at, fmt.Sprintf("evaluation is limited to %d steps, and this expression exceeds that", maxSteps))
	}
	return !ev.budget.exceeded
}

func (ev *Evaluator) chargeValue(value cty.Value, at policy.Position) bool {
	return ev.walk(value, at, 0, func(v cty.Value) int {
		switch t := v.Type(); {
		case t == cty.String:
			return 1 + len(v.AsString())/BytesPerStep
		case t == cty.Number:
			return ev.numberCost(v.AsBigFloat(), at)
		case t.IsSetType() && t.ElementType() == cty.String:
			return 1 + setElementCost*v.LengthInt()
		case t.IsSetType():
			return 1 + fractionCost*v.LengthInt()
		}
		return 1
	})
}

func (ev *Evaluator) numberCost(n *big.Float, at policy.Position) int {
	if exponent := n.MantExp(nil); n.IsInf() || exponent > maxExponent || exponent < -maxExponent {
		ev.Exhaust(at, fmt.Sprintf("a number is limited to magnitudes between 2^-%d and 2^%[1]d", maxExponent))
	}
	if n.IsInt() {
		return integerCost
	}
	return fractionCost
}

// chargeOperand charges for converting a value: cty compares the type of each
// element with that of every other, and reads strings as numbers on request.
func (ev *Evaluator) chargeOperand(value cty.Value, at policy.Position) bool {
	return ev.walk(value, at, 0, func(v cty.Value) int {
		if t := v.Type(); t.IsTupleType() || t.IsObjectType() || t.IsCollectionType() && !t.ElementType().IsPrimitiveType() {
			return v.LengthInt() * v.LengthInt() / 8
		} else if t == cty.String {
			digits := len(v.AsString()) - len(strings.TrimLeft(v.AsString(), "+-.0123456789"))
			return digits / 100 * digits / 100
		}
		return 0
	})
}

// walk charges for each part of a value, and stops once the budget is exceeded.
func (ev *Evaluator) walk(value cty.Value, at policy.Position, depth int, cost func(cty.Value) int) bool {
	if depth > MaxNesting {
		ev.Exhaust(at, fmt.Sprintf("nesting is limited to %d, and this value goes deeper", MaxNesting))
		return false
	}
	if !value.IsKnown() || value.IsNull() {
		return ev.chargeType(value.Type(), at)
	}
	if !ev.Charge(cost(value), at) {
		return false
	}
	if value.Type().IsPrimitiveType() {
		return true
	}
	if value.LengthInt() == 0 {
		return ev.chargeType(value.Type(), at)
	}
	for key, element := range value.Elements() {
		if key.Type() == cty.String && key.IsKnown() && !key.IsNull() && !ev.Charge(len(key.AsString())/BytesPerStep, at) || !ev.walk(element, at, depth+1, cost) {
			return false
		}
	}
	return true
}

// chargeType charges for the type of a value with no parts, which can be as large
// as any value.
func (ev *Evaluator) chargeType(t cty.Type, at policy.Position) bool {
	ok := ev.Charge(1, at)
	switch {
	case t.IsCollectionType():
		ok = ok && ev.chargeType(t.ElementType(), at)
	case t.IsTupleType():
		for _, element := range t.TupleElementTypes() {
			ok = ok && ev.chargeType(element, at)
		}
	case t.IsObjectType():
		for _, attribute := range t.AttributeTypes() {
			ok = ok && ev.chargeType(attribute, at)
		}
	}
	return ok
}

// checkNumerals rejects a value that contains a string which would convert to too large a
// number.
func (ev *Evaluator) checkNumerals(value cty.Value, at policy.Position) bool {
	return ev.walk(value, at, 0, func(v cty.Value) int {
		if v.Type() != cty.String || v.AsString() == "" || !strings.Contains("+-.0123456789", v.AsString()[:1]) {
			return 0
		}
		if len(v.AsString()) > 100*MaxDigits {
			return maxSteps + 1
		}
		n, err := cty.ParseNumberVal(v.AsString())
		if err != nil {
			return 0
		}
		return ev.numberCost(n.AsBigFloat(), at)
	})
}

// asList turns a tuple whose elements have one type into a list, which converts in linear
// time.
func asList(value cty.Value) cty.Value {
	if !value.IsKnown() || value.IsNull() || !value.Type().IsTupleType() || value.LengthInt() < 64 {
		return value
	}
	types := value.Type().TupleElementTypes()
	for _, t := range types {
		if !t.Equals(types[0]) {
			return value
		}
	}
	return cty.ListVal(value.AsValueSlice())
}
