// Package hcleval parses and evaluates HCL that users type: policies, variable files and the
// configuration. It treats the text as hostile. No expression reads anything but its
// variables, and parsing and evaluation are limited in time and memory.
//
// Errors accumulate in an [Evaluator]. Read a file with [Evaluator.Read], take its
// attributes and blocks from the [Body], call [Body.Finish], and then ask [Err].
package hcleval

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/policy"
)

// Evaluator has the budget and the errors of one or more files that are loaded together.
// It is not safe for concurrent use.
type Evaluator struct {
	// Sources maps the name of each parsed file to its text, as [ToUTF8] returns it.
	Sources     map[string][]byte
	budget      budget
	diagnostics []Diagnostic
	// reported counts the errors, including those that repeat an earlier one.
	reported int
}

// New returns an evaluator with a full budget.
func New() *Evaluator { return &Evaluator{Sources: map[string][]byte{}} }

// Parse parses a file. name becomes the File field of its positions. If there are syntax
// errors, Parse reports them and returns nil.
func (ev *Evaluator) Parse(name string, text []byte) *hclsyntax.Body {
	text, ok := ev.addSource(name, text)
	if !ok || !ev.prescan(name, text) {
		return nil
	}
	file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	if !ev.Report(diags, hcl.Range{Filename: name}) {
		return nil
	}
	return file.Body.(*hclsyntax.Body)
}

func (ev *Evaluator) addSource(name string, text []byte) ([]byte, bool) {
	err := CheckSize(text)
	if err == nil {
		text, err = ToUTF8(text)
	}
	if err != nil {
		ev.Errorf(policy.Position{File: name}, "%v", err)
		return nil, false
	}
	ev.Sources[name] = text
	return text, true
}

// Read parses a file that has no variables or locals, and returns its top level. title names
// that in messages, as in "the configuration". If the file does not parse, the body is empty.
func (ev *Evaluator) Read(path string, text []byte, title string) *Body {
	syntax := ev.Parse(filepath.Base(path), text)
	if syntax == nil {
		syntax = &hclsyntax.Body{}
	}
	return (&Scope{Evaluator: ev}).Body(syntax, title)
}

// Exceeded reports whether a limit was exceeded. Nothing is evaluated after that.
func (ev *Evaluator) Exceeded() bool { return ev.budget.exceeded }

// EvalText evaluates a constant that is not part of a file, such as the value of a flag. It
// reports no errors, because they have no position.
func (ev *Evaluator) EvalText(text string) (cty.Value, bool) {
	defer func(kept []Diagnostic, count int) { ev.diagnostics, ev.reported = kept, count }(ev.diagnostics, ev.reported)
	if !ev.prescan("", []byte(text)) {
		return cty.NilVal, false
	}
	expr, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return cty.NilVal, false
	}
	return (&Scope{Evaluator: ev}).Eval(expr)
}
