package lang

import (
	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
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

func (l *loader) decode(name, path string, text []byte, vars varset.Set) *document {
	doc := &document{name: name, path: path, named: map[string]*block{}}
	syntax := l.Parse(name, text)
	if doc.text, doc.broken = l.Sources[name], syntax == nil; doc.broken {
		return doc
	}
	before := l.ErrorCount()
	s := &scope{loader: l, doc: doc, symbols: map[string]*symbol{}}
	top := s.expressions().Body(syntax, "a policy file")
	top.Labelled("variable", func(name string, b *hcleval.Body) { s.declareVariable(name, b, vars) })
	s.declareKnownPaths()
	top.Blocks("locals", s.declareLocals)
	s.resolveAll()
	top.Labelled("policy", func(_ string, b *hcleval.Body) {
		decoded := s.decodePolicy(b)
		if first := doc.named[decoded.own.Name]; first != nil {
			l.Errorf(b.Origin.Position, "policy %q is already declared at %s", decoded.own.Name, first.own.Origin)
			return
		}
		doc.blocks, doc.named[decoded.own.Name] = append(doc.blocks, decoded), decoded
	})
	top.Finish()
	s.record()
	if len(doc.blocks) == 0 && l.ErrorCount() == before {
		l.Errorf(policy.Position{File: name}, `the file contains no policy; the smallest is policy "NAME" {}`)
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
