package lsp

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/base/langschema"
)

// cursor describes an offset. It is found from the tokens alone, since a file rarely parses while it is typed.
type cursor struct {
	*document
	offset int
	// blocks are those around the offset, outermost first.
	blocks []*openBlock
	// attribute is the one in whose value the offset lies, and entry the offset at which that entry of its list starts.
	attribute string
	entry     int
	// heading has the words before the offset in a line that opens a block, or that is yet to get its = sign.
	heading []string
	// word is the name, or the content of the string, at the offset. It runs from start to end.
	word                string
	start, end          int
	inString, inComment bool
}

type openBlock struct {
	kind, label string
	schema      *langschema.Block
	// generated is the schema of a dynamic block's content.
	generated *langschema.Block
	// used has the names of all its attributes and blocks, also those after the offset.
	used map[string]bool
}

// scanner follows the structure of a file, token by token.
type scanner struct {
	top    *openBlock
	blocks []*openBlock
	// heading and attribute are as in a cursor. brackets has those that are open in the attribute's value.
	heading   []string
	attribute string
	brackets  []hclsyntax.TokenType
	// entry is negative between two entries.
	entry  int
	inside bool
	// declared has the labels of each kind of block, and under "locals" the names of the locals.
	declared []declaration
}

type declaration struct {
	kind, name string
	// policy is the name of the policy around it, if any.
	policy string
	offset int
}

func (s *scanner) current() *openBlock {
	if len(s.blocks) == 0 {
		return s.top
	}
	return s.blocks[len(s.blocks)-1]
}

func (s *scanner) declare(kind, name string, offset int) {
	d := declaration{kind: kind, name: name, offset: offset}
	if len(s.blocks) > 0 {
		d.policy = s.blocks[0].label
	}
	s.declared = append(s.declared, d)
}

// endsValue reports whether the tokens start an attribute or a block in the middle of a list, which then lacks its bracket.
func (s *scanner) endsValue(rest hclsyntax.Tokens) bool {
	if len(s.brackets) == 0 || slices.Contains(s.brackets, hclsyntax.TokenOBrace) {
		return len(s.brackets) == 0
	}
	switch {
	case len(rest) < 2:
		return false
	case rest[0].Type == hclsyntax.TokenIdent && rest[1].Type == hclsyntax.TokenOQuote:
		return s.current().schema.Block(string(rest[0].Bytes)) != nil
	}
	return rest[0].Type == hclsyntax.TokenCBrace || rest[0].Type == hclsyntax.TokenIdent && (rest[1].Type == hclsyntax.TokenEqual || rest[1].Type == hclsyntax.TokenOBrace)
}

func endsLine(token hclsyntax.Token) bool {
	return token.Type == hclsyntax.TokenNewline || token.Type == hclsyntax.TokenComment && strings.HasSuffix(string(token.Bytes), "\n")
}

// step takes one token. rest has those after it.
func (s *scanner) step(token hclsyntax.Token, rest hclsyntax.Tokens) {
	switch {
	case endsLine(token):
		if s.heading, s.inside = nil, false; s.endsValue(rest) {
			s.attribute, s.brackets = "", nil
		}
	case token.Type == hclsyntax.TokenComment:
	case token.Type == hclsyntax.TokenOQuote || token.Type == hclsyntax.TokenCQuote:
		if s.inside = token.Type == hclsyntax.TokenOQuote; s.attribute != "" {
			s.stepInValue(token)
		}
	case token.Type == hclsyntax.TokenCBrace && !slices.Contains(s.brackets, hclsyntax.TokenOBrace):
		s.blocks, s.attribute, s.brackets, s.heading = s.blocks[:max(len(s.blocks)-1, 0)], "", nil, nil
	case s.attribute != "":
		s.stepInValue(token)
	case token.Type == hclsyntax.TokenEqual && len(s.heading) > 0:
		s.attribute, s.heading, s.entry = s.heading[0], nil, -1
		s.current().used[s.attribute] = true
	case token.Type == hclsyntax.TokenOBrace:
		s.open()
	case token.Type == hclsyntax.TokenIdent || token.Type == hclsyntax.TokenQuotedLit:
		if s.heading = append(s.heading, string(token.Bytes)); len(s.heading) == 2 {
			s.declare(s.heading[0], s.heading[1], token.Range.Start.Byte)
		} else if s.current().kind == "locals" {
			s.declare("locals", s.heading[0], token.Range.Start.Byte)
		}
	}
}

func (s *scanner) stepInValue(token hclsyntax.Token) {
	inList := len(s.brackets) == 1 && s.brackets[0] == hclsyntax.TokenOBrack
	startsList := len(s.brackets) == 0 && token.Type == hclsyntax.TokenOBrack && s.entry < 0
	if inList && token.Type == hclsyntax.TokenComma {
		s.entry = -1
	} else if s.entry < 0 && !startsList {
		s.entry = token.Range.Start.Byte
	}
	switch token.Type {
	case hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenOBrace, hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
		// The limit keeps the scan of a hostile file linear.
		if len(s.brackets) < maxDepth {
			s.brackets = append(s.brackets, token.Type)
		}
		s.inside = false
	case hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCBrace, hclsyntax.TokenTemplateSeqEnd:
		s.brackets, s.inside = s.brackets[:max(len(s.brackets)-1, 0)], token.Type == hclsyntax.TokenTemplateSeqEnd
	}
}

const maxDepth = 64

func (s *scanner) open() {
	words := append(s.heading, "", "")
	outer, block := s.current(), &openBlock{kind: words[0], label: words[1], used: map[string]bool{}}
	switch block.schema = outer.schema.Block(block.kind); {
	case block.kind == langschema.Dynamic.Name:
		block.schema, block.generated = &langschema.Dynamic, outer.schema.Block(block.label)
	case outer.generated != nil && block.schema != nil:
		block.kind, block.schema = outer.label, outer.generated
	}
	outer.used[words[0]] = true
	s.blocks, s.heading = append(s.blocks, block), nil
}

// scan calls visit before each token, and returns what the file declares.
func (d *document) scan(visit func(*scanner, hclsyntax.Token)) []declaration {
	s := &scanner{top: &openBlock{schema: &langschema.File, used: map[string]bool{}}}
	tokens := d.tokens()
	for i, token := range tokens {
		visit(s, token)
		s.step(token, tokens[i+1:])
	}
	return s.declared
}

func (d *document) declarations() []declaration { return d.scan(func(*scanner, hclsyntax.Token) {}) }

func (d *document) cursor(offset int) *cursor {
	// A string that lacks its closing quote would swallow the following lines, so the line gets one.
	c := d.cursorAsLexed(offset)
	if line := d.text[offset:][:strings.IndexByte(string(d.text[offset:])+"\n", '\n')]; c.inString && !slices.Contains(line, '"') {
		c = newDocument(d.uri, d.version, string(d.text[:offset])+`"`+string(d.text[offset:]), d.encoding).cursorAsLexed(offset)
		c.document = d
	}
	return c
}

func (d *document) cursorAsLexed(offset int) *cursor {
	c := &cursor{document: d, offset: offset, start: offset, end: offset}
	found := false
	d.scan(func(s *scanner, token hclsyntax.Token) {
		start, end := token.Range.Start.Byte, token.Range.End.Byte
		isWord := token.Type == hclsyntax.TokenIdent || token.Type == hclsyntax.TokenQuotedLit || token.Type == hclsyntax.TokenNumberLit
		isOpenEnded := isWord || token.Type == hclsyntax.TokenEOF || token.Type == hclsyntax.TokenComment && !endsLine(token) && end == len(d.text)
		if found || end < offset || end == offset && !isOpenEnded {
			return
		}
		found = true
		c.blocks, c.attribute, c.entry, c.heading, c.inString = slices.Clone(s.blocks), s.attribute, s.entry, slices.Clone(s.heading), s.inside
		if c.entry < 0 {
			c.entry = start
		}
		if c.inComment = token.Type == hclsyntax.TokenComment && start < offset; isWord && start <= offset {
			c.start, c.end = start, end
		}
	})
	// A reference includes its prefix, and its name.
	if root := string(d.text[c.start:c.end]); !c.inString && (root == "var" || root == "local") {
		c.end = max(c.end, d.offset(d.wordAt(c.start).End))
	}
	for _, prefix := range []string{"var.", "local."} {
		if !c.inString && strings.HasSuffix(string(d.text[max(c.start-len(prefix), 0):c.start]), prefix) {
			c.start -= len(prefix)
		}
	}
	c.word = string(d.text[c.start:c.end])
	return c
}

// pastQuote moves a cursor that is on a string's opening quote into the string.
func (c *cursor) pastQuote() *cursor {
	if c.word == "" && c.offset < len(c.text) && c.text[c.offset] == '"' {
		return c.cursor(c.offset + 1)
	}
	return c
}

// block returns the innermost block, which for the top level has only a schema.
func (c *cursor) block() *openBlock {
	if len(c.blocks) == 0 {
		return &openBlock{schema: &langschema.File}
	}
	return c.blocks[len(c.blocks)-1]
}

// list names the attribute with its block, as in paths.read.
func (c *cursor) list() string { return c.block().kind + "." + c.attribute }
