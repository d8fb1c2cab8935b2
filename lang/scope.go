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

// expressions returns the scope in which the file's expressions are evaluated.
func (s *scope) expressions() *hcleval.Scope {
	return &hcleval.Scope{Evaluator: s.Evaluator, Lookup: s.lookup}
}

func (s *scope) declare(name string, at policy.Origin) *symbol {
	sym := &symbol{Declaration: policy.Declaration{Name: name, Origin: at}}
	if first := s.symbols[name]; first != nil {
		s.Errorf(at.Position, "%s is already declared at %s", name, first.Origin)
	} else {
		s.symbols[name], s.order = sym, append(s.order, sym)
	}
	return sym
}

func (s *scope) declareLocals(b *hcleval.Body) {
	for _, attr := range b.Attributes() {
		s.declare("local."+attr.Name, hcleval.Origin(attr.NameRange)).pending = attr.Expr
	}
}

func (s *scope) declareVariable(name string, b *hcleval.Body, values varset.Set) {
	if !hclsyntax.ValidIdentifier(name) {
		s.Errorf(b.Origin.Position, "a variable's name is a letter followed by letters, digits, _ and -, which %q is not", name)
	}
	sym := s.declare("var."+name, b.Origin)
	constants := (&scope{loader: s.loader}).expressions()
	hcleval.Scalar(b, "description", hcleval.AsText)
	kind, fallback := b.Attribute("type"), b.Attribute("default")
	want := cty.DynamicPseudoType
	if kind != nil {
		var diags hcl.Diagnostics
		if want, diags = typeexpr.TypeConstraint(kind.Expr); !s.Report(diags, kind.SrcRange) {
			return
		}
	}
	if fallback != nil {
		if value, ok := constants.Eval(fallback.Expr); ok {
			sym.value, sym.valid = constants.Convert(value, want, hcleval.Position(fallback.Expr.Range()), "the default of "+sym.Name)
		}
	}
	given, isGiven := varset.Get(values, name)
	if !isGiven {
		if fallback == nil {
			s.Errorf(b.Origin.Position, "%s has no value; give it a default, or set the variable as %s=VALUE", sym.Name, name)
		}
		return
	}
	if !given.IsText() {
		sym.value, sym.valid = s.Convert(given.Typed, want, b.Origin.Position, fmt.Sprintf("the value given for %s at %s", sym.Name, given.At))
		return
	}
	value, ok := cty.StringVal(given.Text), true
	untyped := want == cty.DynamicPseudoType
	if !want.IsPrimitiveType() && (!untyped || sym.valid && !sym.value.IsNull() && sym.value.Type() != cty.String) {
		value, ok = s.EvalText(given.Text)
	}
	if sym.valid = false; ok {
		sym.value, sym.valid = constants.Convert(value, want, b.Origin.Position, "the value given for "+sym.Name)
	} else {
		s.Errorf(b.Origin.Position, `the value given for var.%s is not valid HCL; write a list as '%[1]s=["a", "b"]'`, name)
	}
}

func (s *scope) resolveAll() {
	for _, sym := range s.order {
		s.resolve(sym)
	}
}

func (s *scope) resolve(sym *symbol) {
	switch {
	case sym.evaluating:
		s.Errorf(sym.Origin.Position, "%s depends on itself", sym.Name)
	case sym.pending != nil && s.depth >= hcleval.MaxNesting:
		s.Exhaust(sym.Origin.Position, fmt.Sprintf("nesting is limited to %d, and this chain of locals is deeper", hcleval.MaxNesting))
	case sym.pending != nil:
		sym.evaluating = true
		s.depth++
		sym.value, sym.valid = s.expressions().Eval(sym.pending)
		s.depth--
		sym.evaluating, sym.pending = false, nil
	}
}

// lookup returns the value of var.NAME or local.NAME.
func (s *scope) lookup(name string, at hcl.Range) (cty.Value, bool) {
	sym := s.symbols[name]
	switch {
	case s.TooManyErrors():
	case s.symbols == nil:
		s.Errorf(hcleval.Position(at), "a default cannot refer to %s; use a local", name)
	case sym == nil:
		s.Errorf(hcleval.Position(at), "%s is not declared in this file%s", name, hcleval.Hint(name, slices.Sorted(maps.Keys(s.symbols))))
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
				variable.Value = hcleval.Literal(sym.value)
			}
			s.doc.variables = append(s.doc.variables, variable)
		}
		if !sym.used {
			s.doc.unused = append(s.doc.unused, sym.Declaration)
		}
	}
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
