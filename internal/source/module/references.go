package module

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// references is what the text of a file says about its parents, without evaluating it. That
// works for a file that does not load, and covers every value of its variables.
type references struct {
	// written lists the parents that are plain strings, from both branches of a condition.
	written []hcleval.Entry
	// computed lists the known start of each other parent.
	computed []string
	// variable means that a computed parent depends on a variable.
	variable bool
	// inputs are the parts of the file in which an error stops extends from being evaluated.
	inputs []hcl.Range
	// broken means that the file does not parse.
	broken     bool
	hasAddress bool
	declared   map[string]hcl.Range
	locals     map[string]hclsyntax.Expression
	seenLocals map[string]bool
}

func findReferences(text []byte) *references {
	ev := hcleval.New()
	body := ev.Parse("", text)
	r := &references{
		broken: body == nil, declared: map[string]hcl.Range{}, locals: map[string]hclsyntax.Expression{}, seenLocals: map[string]bool{},
		hasAddress: bytes.Contains(ev.Sources[""], []byte(modlock.Prefix)),
	}
	if r.broken {
		if r.hasAddress {
			r.computed = []string{""}
		}
		return r
	}
	var extends []hclsyntax.Expression
	for _, block := range body.Blocks {
		switch attributes := block.Body.Attributes; {
		case block.Type == "variable" && len(block.Labels) == 1:
			r.declared[block.Labels[0]] = block.Range()
		case block.Type == "locals":
			for name, attribute := range attributes {
				r.locals[name] = attribute.Expr
			}
		case block.Type == "dynamic":
			for _, content := range block.Body.Blocks {
				if attribute := content.Body.Attributes["extends"]; attribute != nil {
					extends = append(extends, attribute.Expr)
				}
			}
		case block.Type == "policy" && attributes["extends"] != nil:
			extends = append(extends, attributes["extends"].Expr)
		}
	}
	var computed []hclsyntax.Expression
	for _, expr := range extends {
		r.addParents(expr, &computed)
	}
	_, r.variable = r.dependencies(computed)
	r.inputs, _ = r.dependencies(extends)
	return r
}

// addParents adds the parents in an expression that is a parent, or a list of them.
func (r *references) addParents(expr hclsyntax.Expression, computed *[]hclsyntax.Expression) {
	if name, ok := localName(expr); ok && r.locals[name] != nil {
		if !r.seenLocals[name] {
			r.seenLocals[name] = true
			r.addParents(r.locals[name], computed)
		}
		return
	}
	if parts, ok := partsOf(expr); ok {
		for _, part := range parts {
			r.addParents(part, computed)
		}
		return
	}
	if start, whole := r.knownStart(expr, maxLocalDepth); whole {
		r.written = append(r.written, hcleval.Entry{Text: start, Origin: hcleval.Origin(expr.Range())})
	} else {
		r.computed, *computed = append(r.computed, start), append(*computed, expr)
	}
}

// partsOf returns the expressions from which one takes its parents unchanged.
func partsOf(expr hclsyntax.Expression) (parts []hclsyntax.Expression, ok bool) {
	switch e := expr.(type) {
	case *hclsyntax.TupleConsExpr:
		return e.Exprs, true
	case *hclsyntax.ParenthesesExpr:
		return []hclsyntax.Expression{e.Expression}, true
	case *hclsyntax.ConditionalExpr:
		return []hclsyntax.Expression{e.TrueResult, e.FalseResult}, true
	case *hclsyntax.FunctionCallExpr:
		return e.Args, slices.Contains([]string{"concat", "flatten", "distinct"}, e.Name)
	case *hclsyntax.LiteralValueExpr:
		return nil, e.Val.IsNull()
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			if hcl.ExprAsKeyword(item.KeyExpr) == "policy" {
				return []hclsyntax.Expression{item.ValueExpr}, true
			}
		}
	}
	return nil, false
}

// These bound the work of knownStart, whatever the locals are.
const (
	maxLocalDepth    = 3
	maxTemplateParts = 8
	maxStartSize     = 4096
)

// knownStart returns the text that a string starts with whatever the variables are, and whether that is all of it.
func (r *references) knownStart(expr hclsyntax.Expression, depth int) (start string, whole bool) {
	if name, ok := localName(expr); ok && depth > 0 && r.locals[name] != nil {
		return r.knownStart(r.locals[name], depth-1)
	}
	switch e := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.String && !e.Val.IsNull() {
			return e.Val.AsString(), true
		}
	case *hclsyntax.TemplateExpr:
		for i, part := range e.Parts {
			if _, nested := part.(*hclsyntax.TemplateExpr); nested || i == maxTemplateParts {
				return start, false
			}
			text, whole := r.knownStart(part, depth)
			if len(start)+len(text) > maxStartSize {
				return start, false
			} else if start += text; !whole {
				return start, false
			}
		}
		return start, true
	}
	return "", false
}

func localName(expr hclsyntax.Expression) (string, bool) {
	if e, ok := expr.(*hclsyntax.ScopeTraversalExpr); ok && len(e.Traversal) == 2 && e.Traversal.RootName() == "local" {
		step, ok := e.Traversal[1].(hcl.TraverseAttr)
		return step.Name, ok
	}
	return "", false
}

// dependencies returns where some expressions are, with the locals and variables that they use.
func (r *references) dependencies(todo []hclsyntax.Expression) (ranges []hcl.Range, variable bool) {
	seen := map[string]bool{}
	for i := 0; i < len(todo); i++ {
		ranges = append(ranges, todo[i].Range())
		for _, traversal := range todo[i].Variables() {
			var step hcl.TraverseAttr
			if len(traversal) > 1 {
				step, _ = traversal[1].(hcl.TraverseAttr)
			}
			key := traversal.RootName() + "." + step.Name
			if seen[key] {
				continue
			}
			if seen[key] = true; traversal.RootName() == "local" && r.locals[step.Name] != nil {
				todo = append(todo, r.locals[step.Name])
			} else {
				ranges, variable = append(ranges, r.declared[step.Name]), true
			}
		}
	}
	return ranges, variable
}

// stoppedBy reports whether an error at a position of the file can hide a computed parent.
func (r *references) stoppedBy(at policy.Position) bool {
	return r.broken || at.Line == 0 || slices.ContainsFunc(r.inputs, func(input hcl.Range) bool { return input.Start.Line <= at.Line && at.Line <= input.End.Line })
}

// computesAddress reports whether the file appears to compute a git:: address.
func (r *references) computesAddress() bool {
	return r.hasAddress && slices.ContainsFunc(r.computed, func(start string) bool { return canStartAlike(start, modlock.Prefix) })
}

func canStartAlike(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// namesFile reports whether an extends entry may be a relative path, and returns it.
func namesFile(ref string) (string, bool) {
	path, _ := lang.SplitRef(ref)
	return path, strings.HasSuffix(path, lang.Extension)
}
