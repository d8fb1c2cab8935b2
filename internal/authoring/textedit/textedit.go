// Package textedit finds the parts of a policy's text, and edits them. An edit keeps every comment, and the layout of all
// that it does not touch.
package textedit

import (
	"bytes"
	"maps"
	"slices"

	"github.com/apparentlymart/go-textseg/v15/textseg"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
)

// File is a text that parses.
type File struct {
	// Text is UTF-8 with LF line endings. All offsets refer to it.
	Text []byte
	Body *hclsyntax.Body
	// parts has each block, attribute, value and entry of a list, by the line and column of its start.
	parts map[[2]int]Part
}

// Part is a block, an attribute of the last of its Blocks, or an entry of that attribute's list.
type Part struct {
	// Blocks lists the blocks around the part, outermost first. A block is the last of its own.
	Blocks    []*hclsyntax.Block
	Attribute *hclsyntax.Attribute
	Entry     hclsyntax.Expression
}

// Parse returns nil if the text does not parse.
func Parse(text []byte) *File {
	ev := hcleval.New()
	body := ev.Parse("file", text)
	if body == nil {
		return nil
	}
	f := &File{Text: ev.Sources["file"], Body: body, parts: map[[2]int]Part{}}
	f.index(body, nil)
	return f
}

func (f *File) index(body *hclsyntax.Body, around []*hclsyntax.Block) {
	add := func(r hcl.Range, part Part) { f.parts[[2]int{r.Start.Line, r.Start.Column}] = part }
	for attribute := range maps.Values(body.Attributes) {
		add(attribute.NameRange, Part{Blocks: around, Attribute: attribute})
		add(attribute.Expr.Range(), Part{Blocks: around, Attribute: attribute})
		for _, entry := range Entries(attribute) {
			add(entry.Range(), Part{around, attribute, entry})
		}
	}
	for _, block := range body.Blocks {
		inner := append(slices.Clip(around), block)
		add(block.TypeRange, Part{Blocks: inner})
		f.index(block.Body, inner)
	}
}

// At returns the part that starts at a position.
func (f *File) At(line, column int) (Part, bool) {
	part, ok := f.parts[[2]int{line, column}]
	return part, ok
}

// Block returns the innermost block of a part.
func (p Part) Block() *hclsyntax.Block { return p.Blocks[len(p.Blocks)-1] }

// Entries returns nil unless the attribute is set to a list in brackets.
func Entries(attribute *hclsyntax.Attribute) []hclsyntax.Expression {
	if attribute != nil {
		if list, ok := attribute.Expr.(*hclsyntax.TupleConsExpr); ok {
			return list.Exprs
		}
	}
	return nil
}

// Literal returns the value of a string or a number that is written out.
func Literal(expr hclsyntax.Expression) (string, bool) {
	if template, ok := expr.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		expr = template.Parts[0]
	}
	switch literal, ok := expr.(*hclsyntax.LiteralValueExpr); {
	case !ok || literal.Val.IsNull():
		return "", false
	case literal.Val.Type() == cty.String:
		return literal.Val.AsString(), true
	default:
		return hcleval.Literal(literal.Val), true
	}
}

// Policy returns the policy block of a name, or nil.
func (f *File) Policy(name string) *hclsyntax.Block {
	for _, block := range f.Body.Blocks {
		if block.Type == "policy" && slices.Equal(block.Labels, []string{name}) {
			return block
		}
	}
	return nil
}

// ColumnOffset returns the offset in a line of a column as HCL counts them: from 1, in grapheme clusters.
func ColumnOffset(line []byte, column int) int {
	at := 0
	for ; column > 1 && at < len(line) && line[at] != '\n'; column-- {
		n, _, _ := textseg.ScanGraphemeClusters(line[at:], true)
		at += max(n, 1)
	}
	return at
}

func lineStart(text []byte, at int) int { return bytes.LastIndexByte(text[:at], '\n') + 1 }

func lineEnd(text []byte, at int) int {
	if n := bytes.IndexByte(text[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(text)
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }

// indentation returns the blanks that start the line of an offset.
func indentation(text []byte, at int) string {
	line := text[lineStart(text, at):at]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}
