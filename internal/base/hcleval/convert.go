package hcleval

import (
	"strings"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/sbxc/sbxc/policy"
)

// Convert converts a value to a type, and reports it if it cannot. what names the value in the message.
func (ev *Evaluator) Convert(value cty.Value, want cty.Type, at policy.Position, what string) (cty.Value, bool) {
	if !want.IsTupleType() {
		value = asList(value)
	}
	if !ev.chargeOperand(value, at) || strings.Contains(typeexpr.TypeString(want), "number") && !ev.checkNumerals(value, at) {
		return cty.NilVal, false
	}
	value, err := convert.Convert(value, want)
	if err != nil {
		ev.Errorf(at, "%s is not a %s: %v", what, typeexpr.TypeString(want), err)
		return cty.NilVal, false
	}
	return value, ev.chargeValue(value, at)
}

// Literal returns a value as HCL.
func Literal(value cty.Value) string { return string(hclwrite.TokensForValue(value).Bytes()) }

// inline returns an expression as it is written if that is one line, and otherwise its value.
func (ev *Evaluator) inline(expr hclsyntax.Expression, value cty.Value) string {
	if at := expr.Range(); at.Start.Line == at.End.Line {
		return ev.text(at)
	}
	return Literal(value)
}
