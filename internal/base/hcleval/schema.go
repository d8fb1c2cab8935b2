package hcleval

import "github.com/sbxc/sbxc/internal/base/langschema"

// Block decodes each block of a kind that the body's schema declares, which says whether it takes a name and may repeat.
func (b *Body) Block(kind string, read func(inner *Body)) {
	switch declared := b.Schema.Block(kind); {
	case declared == nil:
	case declared.Label != "" || declared.Repeated:
		b.each(kind, declared.Label != "", read)
	default:
		b.Single(kind, read)
	}
}

// Keyword returns the parser for the words that the body's schema gives an attribute.
func Keyword[S ~string](b *Body, name string) func(Entry) (S, error) {
	return func(e Entry) (S, error) {
		declared := b.Schema.Attribute(name)
		words := make([]S, len(declared.Words))
		for i, word := range declared.Words {
			words[i] = S(word.Text)
		}
		return OneOf(declared.Noun, words...)(e)
	}
}

func (b *Body) requireDeclared(schema *langschema.Block) {
	for i := range schema.Attributes {
		if declared := &schema.Attributes[i]; declared.Required {
			b.Require(declared.Name, declared.Example)
		}
	}
}
