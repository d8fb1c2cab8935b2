package lang

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/policy"
)

// document is one source file, evaluated.
type document struct {
	// name is the File field of the document's positions.
	name string
	// path has its symbolic links resolved. It is empty for a preset.
	path   string
	text   []byte
	blocks []*block
	named  map[string]*block
	// broken means that the text did not parse, so nothing should be reported as missing
	// from it.
	broken    bool
	variables []policy.Variable
	unused    []policy.Declaration
}

// parse reports any syntax errors, and returns a nil body if there are some.
func (l *loader) parse(name string, text []byte) (*hclsyntax.Body, []byte) {
	text, err := toUTF8(text)
	if err != nil {
		l.errorf(policy.Position{File: name}, "%v", err)
		return nil, nil
	}
	l.file.Sources[name] = text
	if !l.prescan(name, text) {
		return nil, text
	}
	file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	if !l.report(diags, hcl.Range{Filename: name}) {
		return nil, text
	}
	return file.Body.(*hclsyntax.Body), text
}

func (l *loader) decode(name, path string, text []byte, vars map[string]string) *document {
	doc := &document{name: name, path: path, named: map[string]*block{}}
	syntax, text := l.parse(name, text)
	if doc.text, doc.broken = text, syntax == nil; doc.broken {
		return doc
	}
	before := len(l.diagnostics)
	s := &scope{loader: l, doc: doc, symbols: map[string]*symbol{}}
	top := s.body(syntax, "a policy file")
	top.labelled("variable", func(name string, b *body) { s.declareVariable(name, b, vars) })
	s.declareKnownPaths()
	top.blocks("locals", s.declareLocals)
	s.resolveAll()
	top.labelled("policy", func(_ string, b *body) {
		decoded := decodePolicy(b)
		if first := doc.named[decoded.own.Name]; first != nil {
			l.errorf(b.origin.Position, "policy %q is already declared at %s", decoded.own.Name, first.own.Origin)
			return
		}
		doc.blocks, doc.named[decoded.own.Name] = append(doc.blocks, decoded), decoded
	})
	top.finish()
	s.record()
	if len(doc.blocks) == 0 && len(l.diagnostics) == before {
		l.errorf(policy.Position{File: name}, `the file contains no policy; the smallest is policy "NAME" {}`)
	}
	return doc
}

// pick finds a policy by name, or the only one.
func (d *document) pick(name string) (*block, error) {
	if b := d.named[name]; b != nil {
		return b, nil
	}
	names := make([]string, len(d.blocks))
	for i, b := range d.blocks {
		names[i] = b.own.Name
	}
	i, err := choose(d.name, names, name)
	if err != nil {
		return nil, err
	}
	return d.blocks[i], nil
}
