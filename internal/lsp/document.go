package lsp

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"go.lsp.dev/protocol"
	"go.lsp.dev/uri"

	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// document is one version of a file. It never changes.
type document struct {
	uri     uri.URI
	version int32
	// path has its links resolved.
	path string
	// text has LF line endings and no byte order mark, as the loader sees it. newline and mark are the editor's own.
	text          []byte
	newline, mark string
	encoding      protocol.PositionEncodingKind
	// lines has the offset of each line's start.
	lines  []int
	tokens func() hclsyntax.Tokens
}

func newDocument(name uri.URI, version int32, text string, encoding protocol.PositionEncodingKind) *document {
	d := &document{uri: name, version: version, encoding: encoding, newline: "\n", lines: []int{0}}
	if d.path = sbxfile.RealPath(name.FsPath()); !name.IsFile() {
		d.path = filepath.Join("/nonexistent", filepath.Base(name.Path())+lang.Extension)
	}
	if strings.Contains(text, "\r\n") {
		d.newline = "\r\n"
	}
	if rest, marked := strings.CutPrefix(text, "\ufeff"); marked {
		text, d.mark = rest, "\ufeff"
	}
	d.text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	for i, c := range d.text {
		if c == '\n' {
			d.lines = append(d.lines, i+1)
		}
	}
	d.tokens = sync.OnceValue(func() hclsyntax.Tokens {
		if len(d.text) > lang.MaxFileSize {
			return nil
		}
		tokens, _ := hclsyntax.LexConfig(d.text, "", hcl.InitialPos)
		return tokens
	})
	return d
}

// width returns the length of a text in the negotiated encoding.
func (d *document) width(text string) (n int) {
	switch d.encoding {
	case protocol.PositionEncodingKindUTF8:
		return len(text)
	case protocol.PositionEncodingKindUTF32:
		return utf8.RuneCountInString(text)
	}
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// line returns a line, counted from 0, without its end.
func (d *document) line(n int) []byte {
	line, _, _ := bytes.Cut(d.text[d.lines[n]:], []byte("\n"))
	return line
}

func (d *document) position(offset int) protocol.Position {
	n, exact := slices.BinarySearch(d.lines, offset)
	if !exact {
		n--
	}
	character := d.width(string(d.text[d.lines[n]:offset]))
	if n == 0 {
		character += d.width(d.mark)
	}
	return protocol.Position{Line: uint32(n), Character: uint32(character)}
}

func (d *document) span(start, end int) protocol.Range {
	return protocol.Range{Start: d.position(start), End: d.position(end)}
}

// offset takes a position past the end of its line, or of the text, for that end.
func (d *document) offset(p protocol.Position) int {
	if int(p.Line) >= len(d.lines) {
		return len(d.text)
	}
	line, left := d.line(int(p.Line)), int(p.Character)
	if p.Line == 0 {
		left -= d.width(d.mark)
	}
	for at, r := range string(line) {
		if left -= d.width(string(r)); left < 0 {
			return d.lines[p.Line] + at
		}
	}
	return d.lines[p.Line] + len(line)
}

// locate returns the offset of a line and a column as HCL counts them.
func (d *document) locate(line, column int) int {
	if line > len(d.lines) {
		return len(d.text)
	}
	n := max(line, 1) - 1
	return d.lines[n] + textedit.ColumnOffset(d.line(n), column)
}

// wordAt returns the range of the string or the name that starts at an offset, or else of one token.
func (d *document) wordAt(start int) protocol.Range {
	tokens := d.tokens()
	i, _ := slices.BinarySearchFunc(tokens, start, func(t hclsyntax.Token, at int) int { return t.Range.End.Byte - 1 - at })
	if i == len(tokens) || tokens[i].Type == hclsyntax.TokenNewline || tokens[i].Type == hclsyntax.TokenEOF {
		return d.span(start, start)
	}
	end := tokens[i].Range.End.Byte
	for _, token := range tokens[i+1:] {
		isName := tokens[i].Type == hclsyntax.TokenIdent && (token.Type == hclsyntax.TokenDot || token.Type == hclsyntax.TokenIdent) && token.Range.Start.Byte == end
		if !isName && tokens[i].Type != hclsyntax.TokenOQuote || bytes.Contains(token.Bytes, []byte("\n")) {
			break
		} else if end = token.Range.End.Byte; token.Type == hclsyntax.TokenCQuote {
			break
		}
	}
	return d.span(start, max(start, end))
}

// commonLines returns how many lines two texts share at their start, and how many more at their end.
func commonLines(a, b [][]byte) (leading, trailing int) {
	for leading < min(len(a), len(b)) && bytes.Equal(a[leading], b[leading]) {
		leading++
	}
	for leading+trailing < min(len(a), len(b)) && bytes.Equal(a[len(a)-1-trailing], b[len(b)-1-trailing]) {
		trailing++
	}
	return leading, trailing
}

func splitLines(text []byte) [][]byte { return bytes.SplitAfter(text, []byte("\n")) }

// editsTo returns the edit that makes the document another text. It replaces only the lines from the first change to the last.
func (d *document) editsTo(text []byte) []protocol.TextEdit {
	if bytes.Equal(text, d.text) {
		return []protocol.TextEdit{}
	}
	older, newer := splitLines(d.text), splitLines(text)
	leading, trailing := commonLines(older, newer)
	end := len(d.text)
	if trailing > 0 {
		end = d.lines[len(older)-trailing]
	}
	replacement := bytes.ReplaceAll(bytes.Join(newer[leading:len(newer)-trailing], nil), []byte("\n"), []byte(d.newline))
	return []protocol.TextEdit{{Range: d.span(d.lines[leading], end), NewText: string(replacement)}}
}
