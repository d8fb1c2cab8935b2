package lang

import (
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/policy"
)

// document is one source file: either just parsed, or evaluated with one set of values.
type document struct {
	// name is the File field of the document's positions.
	name string
	// path has its symbolic links resolved. It is empty for a preset.
	path   string
	text   []byte
	syntax *hclsyntax.Body
	// broken means that the text did not parse, so nothing should be reported as missing
	// from it.
	broken bool
	// instances has every evaluation of the file, by the values of its variables.
	instances map[string]*document
	// withDefaults is the evaluation for an extends entry that passes no values.
	withDefaults *document

	evaluated bool
	given     varset.Set
	blocks    []*block
	named     map[string]*block
	variables []policy.Variable
	unused    []policy.Declaration
}

// parse returns a document that is not evaluated.
func (l *loader) parse(name, path string, text []byte) *document {
	syntax := l.Parse(name, text)
	return &document{name: name, path: path, text: l.Sources[name], syntax: syntax, broken: syntax == nil, instances: map[string]*document{}}
}

// decode parses and evaluates a file that no extends entry names.
func (l *loader) decode(name, path string, text []byte, given varset.Set) *document {
	doc := l.parse(name, path, text)
	if doc.broken {
		return doc
	}
	return l.evaluate(doc, given, nil)
}

// evaluate returns a file as it evaluates with the given values. Equal values return the same
// document, so a parent that is reached twice counts once. If there is a caller, and the
// variables have errors, it returns nil.
func (l *loader) evaluate(file *document, given varset.Set, caller *parentRef) *document {
	doc := *file
	doc.evaluated, doc.given, doc.blocks, doc.named, doc.variables, doc.unused = true, given, nil, map[string]*block{}, nil, nil
	before := l.ErrorCount()
	s := &scope{loader: l, doc: &doc, symbols: map[string]*symbol{}, caller: caller}
	top := s.expressions().Body(doc.syntax, "a policy file")
	top.Schema = &langschema.File
	top.Block("variable", s.declareVariable)
	if caller != nil {
		s.checkPassed(caller)
	}
	key := s.fingerprint()
	if known := doc.instances[key]; known != nil && l.ErrorCount() == before {
		return known
	}
	s.declareKnownPaths()
	top.Block("locals", s.declareLocals)
	for _, v := range s.variables {
		s.validate(v)
	}
	if caller != nil && l.ErrorCount() > before {
		return nil
	}
	doc.instances[key] = &doc
	s.resolveAll()
	top.AllowDynamic()
	top.Block("policy", s.addPolicy)
	top.Finish()
	s.record()
	if len(doc.blocks) == 0 && l.ErrorCount() == before && !l.Exceeded() {
		l.Errorf(policy.Position{File: doc.name}, `the file contains no policy; the smallest is policy "NAME" {}`)
	}
	return &doc
}

func (s *scope) addPolicy(b *hcleval.Body) {
	name := b.Label
	decoded := s.decodePolicy(b)
	if first := s.doc.named[name]; first != nil {
		s.Errorf(b.Origin.Position, "policy %q is already declared at %s", name, first.own.Origin)
		return
	}
	s.doc.blocks, s.doc.named[name] = append(s.doc.blocks, decoded), decoded
}

// pick finds a policy by name, or the only one.
func (d *document) pick(name string) (*block, error) { return d.pickAs(d.name, name) }

// pickAs is like pick. Its advice names the file as path.
func (d *document) pickAs(path, name string) (*block, error) {
	if b := d.named[name]; b != nil {
		return b, nil
	}
	names := make([]string, len(d.blocks))
	for i, b := range d.blocks {
		names[i] = b.own.Name
	}
	i, err := choose(path, names, name)
	if err != nil {
		return nil, err
	}
	return d.blocks[i], nil
}
