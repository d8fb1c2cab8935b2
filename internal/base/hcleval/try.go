package hcleval

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// isLazy reports whether a function evaluates its own arguments, whose nodes are charged
// when it does. Such a function cannot hide an exceeded limit, which stays recorded in the
// budget, or an undeclared name, which is reported before evaluation.
func isLazy(name string) bool { return name == "try" || name == "can" }

// tryFunc returns the first argument that has no error. HCL's own version evaluates each
// argument twice, which is exponential in nested calls.
func tryFunc() function.Function {
	return function.New(&function.Spec{
		Params:   []function.Parameter{{Name: "expression", Type: customdecode.ExpressionClosureType}},
		VarParam: &function.Parameter{Name: "fallbacks", Type: customdecode.ExpressionClosureType},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			var last *hcl.Diagnostic
			for _, arg := range args {
				value, diags := customdecode.ExpressionClosureFromVal(arg).Value()
				if !diags.HasErrors() {
					return value, nil
				}
				last = diags[0]
			}
			return cty.NilVal, fmt.Errorf("every argument has an error, and the last one's is: %s", strings.TrimSuffix(last.Detail, "."))
		},
	})
}

// canFunc reports whether its argument has no error.
func canFunc() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "expression", Type: customdecode.ExpressionClosureType}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			value, diags := customdecode.ExpressionClosureFromVal(args[0]).Value()
			if !diags.HasErrors() && !value.IsWhollyKnown() {
				return cty.UnknownVal(cty.Bool), nil
			}
			return cty.BoolVal(!diags.HasErrors()), nil
		},
	})
}
