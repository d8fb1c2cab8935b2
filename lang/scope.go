package lang

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

// scope contains the variables and locals of one file.
type scope struct {
	*loader
	doc *document
	// symbols is keyed by var.NAME and local.NAME.
	symbols   map[string]*symbol
	order     []*symbol
	variables []*variable
	// caller is the extends entry that the file is evaluated for, or nil.
	caller *parentRef
	// validating is the variable whose validation is being evaluated.
	validating *symbol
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
		sym.used = sym.used || sym != s.validating || s.depth > 0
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
