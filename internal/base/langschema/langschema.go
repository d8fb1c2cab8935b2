// Package langschema declares the policy language: its blocks, attributes and keywords, each with its text in the manual.
// The decoder accepts only what is declared here, the language server completes and explains it, and the tables of
// docs/language.md are generated from it.
package langschema

import "slices"

// Block is a kind of block. Its texts are Markdown, whose links are relative to docs/language.md.
type Block struct {
	Name string
	// Label stands for the name that the block takes, or is empty if it takes none.
	Label string
	// Repeated means that a block without a label may appear more than once.
	Repeated bool
	// Open means that the block accepts attributes of any name.
	Open       bool
	Doc        string
	Attributes []Attribute
	Blocks     []*Block
}

// Attribute is one attribute of a block.
type Attribute struct {
	Name string
	// Example is a value in HCL. Its first character also shows the shape of every value.
	Example string
	Doc     string
	// Default describes the attribute's absence, unless it is Required.
	Default  string
	Required bool
	// Words are the only values, or entries, that the attribute accepts. Noun names one of them in a message.
	Words []Word
	Noun  string
}

// Word is a keyword.
type Word struct{ Text, Doc string }

// Attribute returns nil for an unknown name. The block may be nil.
func (b *Block) Attribute(name string) *Attribute {
	if b != nil {
		if i := slices.IndexFunc(b.Attributes, func(a Attribute) bool { return a.Name == name }); i >= 0 {
			return &b.Attributes[i]
		}
	}
	return nil
}

// Block returns nil for an unknown kind. The block may be nil.
func (b *Block) Block(name string) *Block {
	if b != nil {
		if i := slices.IndexFunc(b.Blocks, func(inner *Block) bool { return inner.Name == name }); i >= 0 {
			return b.Blocks[i]
		}
	}
	return nil
}

// Heading returns the start of the block as it is written, such as egress "NAME".
func (b *Block) Heading() string {
	if b.Label == "" {
		return b.Name
	}
	return b.Name + ` "` + b.Label + `"`
}

// IsList reports whether the value is a list.
func (a *Attribute) IsList() bool { return a.Example[0] == '[' }
