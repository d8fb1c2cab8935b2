package lang

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/sbxc/sbxc/policy"
)

// scope contains the variables and locals of one file.
type scope struct {
	*loader
	doc *document
	// symbols is keyed by var.NAME and local.NAME.
	symbols map[string]*symbol
	order   []*symbol
	// depth counts the locals that are being evaluated.
	depth int
	// failures counts the references to a symbol that has no value.
	failures int
}

type symbol struct {
	policy.Declaration
	// pending is a local's expression, until it is evaluated.
	pending hclsyntax.Expression
	value   cty.Value

	valid, evaluating, used bool
}

func (s *scope) declare(name string, at policy.Origin) *symbol {
	sym := &symbol{Declaration: policy.Declaration{Name: name, Origin: at}}
	if first := s.symbols[name]; first != nil {
		s.errorf(at.Position, "%s is already declared at %s", name, first.Origin)
	} else {
		s.symbols[name], s.order = sym, append(s.order, sym)
	}
	return sym
}

func (s *scope) declareLocals(b *body) {
	for _, attr := range b.attributes() {
		s.declare("local."+attr.Name, origin(attr.NameRange)).pending = attr.Expr
	}
}

func (s *scope) declareVariable(name string, b *body, given map[string]string) {
	if !hclsyntax.ValidIdentifier(name) {
		s.errorf(b.origin.Position, "a variable's name is a letter followed by letters, digits, _ and -, which %q is not", name)
	}
	sym := s.declare("var."+name, b.origin)
	constants := &scope{loader: s.loader}
	scalar(b, "description", asText)
	kind, fallback := b.attribute("type"), b.attribute("default")
	want := cty.DynamicPseudoType
	if kind != nil {
		var diags hcl.Diagnostics
		if want, diags = typeexpr.TypeConstraint(kind.Expr); !s.report(diags, kind.SrcRange) {
			return
		}
	}
	if fallback != nil {
		if value, ok := constants.eval(fallback.Expr); ok {
			sym.value, sym.valid = s.convert(value, want, position(fallback.Expr.Range()), "the default of "+sym.Name)
		}
	}
	text, isGiven := given[name]
	if !isGiven {
		if fallback == nil {
			s.errorf(b.origin.Position, "%s has no value; give it a default, or set the variable as %s=VALUE", sym.Name, name)
		}
		return
	}
	value, ok := cty.StringVal(text), true
	untyped := want == cty.DynamicPseudoType
	if !want.IsPrimitiveType() && (!untyped || sym.valid && !sym.value.IsNull() && sym.value.Type() != cty.String) {
		value, ok = constants.evalText(text)
	}
	if sym.valid = false; ok {
		sym.value, sym.valid = s.convert(value, want, b.origin.Position, "the value given for "+sym.Name)
	} else {
		s.errorf(b.origin.Position, `the value given for var.%s is not valid HCL; write a list as '%[1]s=["a", "b"]'`, name)
	}
}

// evalText evaluates a value from [Options.Vars]. It discards the diagnostics, because
// they have no position in any file.
func (s *scope) evalText(text string) (cty.Value, bool) {
	defer func(kept Diagnostics) { s.diagnostics = kept }(s.diagnostics)
	if !s.prescan("", []byte(text)) {
		return cty.NilVal, false
	}
	expr, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return cty.NilVal, false
	}
	return s.eval(expr)
}

func (s *scope) convert(value cty.Value, want cty.Type, at policy.Position, what string) (cty.Value, bool) {
	if !want.IsTupleType() {
		value = asList(value)
	}
	if !s.chargeOperand(value, at) || strings.Contains(typeexpr.TypeString(want), "number") && !s.checkNumerals(value, at) {
		return cty.NilVal, false
	}
	value, err := convert.Convert(value, want)
	if err != nil {
		s.errorf(at, "%s is not a %s: %v", what, typeexpr.TypeString(want), err)
		return cty.NilVal, false
	}
	return value, s.chargeValue(value, at)
}

func (s *scope) resolveAll() {
	for _, sym := range s.order {
		s.resolve(sym)
	}
}

func (s *scope) resolve(sym *symbol) {
	switch {
	case sym.evaluating:
		s.errorf(sym.Origin.Position, "%s depends on itself", sym.Name)
	case sym.pending != nil && s.depth >= maxNesting:
		s.exhaust(sym.Origin.Position, fmt.Sprintf("nesting is limited to %d, and this chain of locals is deeper", maxNesting))
	case sym.pending != nil:
		sym.evaluating = true
		s.depth++
		sym.value, sym.valid = s.eval(sym.pending)
		s.depth--
		sym.evaluating, sym.pending = false, nil
	}
}

// lookup returns the value of var.NAME or local.NAME.
func (s *scope) lookup(name string, at hcl.Range) (cty.Value, bool) {
	sym := s.symbols[name]
	switch {
	case s.tooManyErrors():
	case s.symbols == nil:
		s.errorf(position(at), "a default cannot refer to %s; use a local", name)
	case sym == nil:
		s.errorf(position(at), "%s is not declared in this file%s", name, hint(name, slices.Sorted(maps.Keys(s.symbols))))
	default:
		sym.used = true
		if s.resolve(sym); !sym.valid {
			s.failures++
		}
		return sym.value, sym.valid
	}
	return cty.NilVal, false
}

// record stores the variables' values, and lists the symbols that are unused.
func (s *scope) record() {
	for _, sym := range s.order {
		if name, ok := strings.CutPrefix(sym.Name, "var."); ok {
			variable := policy.Variable{Name: name}
			if sym.valid {
				variable.Value = literal(sym.value)
			}
			s.doc.variables = append(s.doc.variables, variable)
		}
		if !sym.used {
			s.doc.unused = append(s.doc.unused, sym.Declaration)
		}
	}
}

func literal(value cty.Value) string { return string(hclwrite.TokensForValue(value).Bytes()) }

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
			return fmt.Errorf("a value is given for the variable %q, which the file does not declare%s", name, hint(name, names))
		}
	}
	return nil
}
