package textedit

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
)

// Edit replaces the bytes from Start to End.
type Edit struct {
	Start, End int
	Text       string
}

// Apply returns the text after the edits. Of two that overlap, it makes the one that starts first, or else the longer. A text in
// the canonical layout stays in it.
func (f *File) Apply(edits []Edit) []byte {
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	var text []byte
	var gaps []int
	at := 0
	for _, edit := range edits {
		if edit.Start < at {
			continue
		}
		text = append(append(text, f.Text[at:edit.Start]...), edit.Text...)
		if at = edit.End; edit.Text == "" && !slices.Contains(gaps[max(len(gaps)-1, 0):], len(text)) {
			gaps = append(gaps, len(text))
		}
	}
	text = append(text, f.Text[at:]...)
	limit := len(text)
	for _, gap := range slices.Backward(gaps) {
		if gap <= limit {
			text, limit = closeGap(text, gap)
		}
	}
	if bytes.Equal(hclwrite.Format(f.Text), f.Text) {
		return hclwrite.Format(text)
	}
	return text
}

// closeGap tidies the place where something was removed. It also returns the offset before which nothing has changed.
func closeGap(text []byte, at int) ([]byte, int) {
	start, end := lineStart(text, at), lineEnd(text, at)
	before := bytes.TrimRight(text[start:at], " \t")
	switch {
	case isBlank(text[start:end]):
		end = min(end+1, len(text))
		// The blank line that set a block apart goes with it.
		next := bytes.TrimSpace(text[end:lineEnd(text, end)])
		if previous := lineStart(text, max(start-1, 0)); start > 0 && isBlank(text[previous:start]) && (len(next) == 0 || next[0] == '}') {
			start = previous
		} else if len(next) == 0 && (start == 0 || bytes.HasSuffix(text[:start], []byte("{\n"))) {
			end = min(lineEnd(text, end)+1, len(text))
		}
	case bytes.HasSuffix(before, []byte(",")) && bytes.HasPrefix(text[at:], []byte("]")):
		start, end = start+len(before)-1, at
	case isBlank(text[at:end]):
		start += len(before)
	default:
		return text, at
	}
	return slices.Delete(text, start, end), start
}

// Remove returns the edits that remove a part, apart from the comments in it.
func (f *File) Remove(part Part) []Edit {
	var r hcl.Range
	switch {
	case part.Entry != nil:
		r = part.Entry.Range()
	case part.Attribute != nil:
		r = part.Attribute.SrcRange
	default:
		r = part.Block().Range()
	}
	end := r.End.Byte
	if part.Entry != nil {
		end = f.afterComma(end, part.Attribute.SrcRange.End.Byte)
	}
	end += len(f.Text[end:]) - len(bytes.TrimLeft(f.Text[end:], " \t"))
	edit := Edit{Start: r.Start.Byte, End: end}
	indent, start := indentation(f.Text, edit.Start), lineStart(f.Text, edit.Start)
	heading, inHeading := 0, true
	for _, token := range lex(f.Text[edit.Start:edit.End]) {
		if token.Type == hclsyntax.TokenComment {
			edit.Text += "\n" + indent + strings.TrimSuffix(string(token.Bytes), "\n")
		}
		if inHeading = inHeading && !slices.Contains(endsHeading, token.Type); inHeading {
			heading = token.Range.End.Byte
		}
	}
	// A note takes the part's place beside its comments, which would otherwise seem to be about its neighbour.
	before, after := bytes.TrimSpace(f.Text[start:edit.Start]), f.Text[end:lineEnd(f.Text, end)]
	above := bytes.TrimSpace(f.Text[lineStart(f.Text, max(start-1, 0)):start])
	isAlone := len(before) == 0 && (len(after) == 0 || isLineComment(after))
	switch note := "# removed: " + string(f.Text[edit.Start:][:heading]); {
	case isAlone && edit.Text == "" && len(after) > 0:
		edit.Text = note + " "
	case isAlone && len(after) == 0 && (edit.Text != "" || isLineComment(above)):
		edit.Text = note + edit.Text
	case edit.Text != "":
		edit.Text = note + edit.Text + "\n" + indent
	case bytes.HasSuffix(before, []byte("*/")):
		edit.Text = "/* removed */ "
	}
	return []Edit{edit}
}

var endsHeading = []hclsyntax.TokenType{hclsyntax.TokenComment, hclsyntax.TokenNewline, hclsyntax.TokenOBrace, hclsyntax.TokenComma, hclsyntax.TokenOHeredoc, hclsyntax.TokenEOF}

func isLineComment(text []byte) bool {
	return bytes.HasPrefix(text, []byte("#")) || bytes.HasPrefix(text, []byte("//"))
}

func lex(text []byte) hclsyntax.Tokens {
	tokens, _ := hclsyntax.LexConfig(text, "", hcl.InitialPos)
	return tokens
}

// afterComma returns the offset after the comma that follows an entry, or the entry's end if there is none.
func (f *File) afterComma(entryEnd, listEnd int) int {
	if rest := bytes.TrimLeft(f.Text[entryEnd:listEnd], " \t\n"); rest[0] == ',' {
		return listEnd - len(rest) + 1
	}
	for _, token := range lex(f.Text[entryEnd:listEnd]) {
		if token.Type == hclsyntax.TokenComma {
			return entryEnd + token.Range.End.Byte
		} else if token.Type != hclsyntax.TokenComment && token.Type != hclsyntax.TokenNewline {
			break
		}
	}
	return entryEnd
}

// Replace returns the edit that puts other text in place of an expression.
func Replace(expr hclsyntax.Expression, text string) []Edit {
	return []Edit{{expr.Range().Start.Byte, expr.Range().End.Byte, text}}
}

// Append returns the edits that add entries, written in HCL, to a list of a policy. inner names the block that has the list, or
// is empty for the policy's own. What is missing is created. It returns nil if the list is computed.
func (f *File) Append(policy *hclsyntax.Block, inner, name string, entries ...string) []Edit {
	block, line := policy, name+" = ["+strings.Join(entries, ", ")+"]"
	if inner != "" {
		i := slices.IndexFunc(policy.Body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == inner })
		if i < 0 {
			return f.AddBlock(policy, inner+" {\n  "+line+"\n}")
		}
		block = policy.Body.Blocks[i]
	}
	attribute := block.Body.Attributes[name]
	if attribute == nil && inner == "" && !isOneLine(block) {
		at := lineEnd(f.Text, block.OpenBraceRange.End.Byte)
		return []Edit{{at, at, "\n" + f.innerIndentation(block) + line}}
	} else if attribute == nil {
		return f.addAtEnd(block, line)
	}
	list, isList := attribute.Expr.(*hclsyntax.TupleConsExpr)
	if !isList {
		return nil
	} else if len(list.Exprs) == 0 {
		return []Edit{{list.OpenRange.End.Byte, list.OpenRange.End.Byte, strings.Join(entries, ", ")}}
	}
	last := list.Exprs[len(list.Exprs)-1].Range()
	if last.End.Line == list.SrcRange.End.Line {
		return []Edit{{last.End.Byte, last.End.Byte, ", " + strings.Join(entries, ", ")}}
	}
	var edits []Edit
	if f.afterComma(last.End.Byte, list.SrcRange.End.Byte) == last.End.Byte {
		edits = append(edits, Edit{last.End.Byte, last.End.Byte, ","})
	}
	indent, at := indentation(f.Text, last.Start.Byte), lineStart(f.Text, list.SrcRange.End.Byte-1)
	return append(edits, Edit{at, at, indent + strings.Join(entries, ",\n"+indent) + ",\n"})
}

// AddBlock returns the edits that add a block, which is indented from the first column, at the end of another.
func (f *File) AddBlock(block *hclsyntax.Block, text string) []Edit {
	if len(block.Body.Attributes)+len(block.Body.Blocks) > 0 {
		text = "\n" + text
	}
	return f.addAtEnd(block, text)
}

func isOneLine(block *hclsyntax.Block) bool {
	return block.OpenBraceRange.Start.Line == block.CloseBraceRange.Start.Line
}

func (f *File) innerIndentation(block *hclsyntax.Block) string {
	for _, attribute := range block.Body.Attributes {
		if !isOneLine(block) {
			return indentation(f.Text, attribute.SrcRange.Start.Byte)
		}
	}
	return indentation(f.Text, block.TypeRange.Start.Byte) + "  "
}

func (f *File) addAtEnd(block *hclsyntax.Block, text string) []Edit {
	indent, indented := f.innerIndentation(block), ""
	for line := range strings.Lines(text + "\n") {
		if line != "\n" {
			indented += indent
		}
		indented += line
	}
	open, closing := block.OpenBraceRange.End.Byte, block.CloseBraceRange.Start.Byte
	if !isOneLine(block) {
		at := lineStart(f.Text, closing)
		return []Edit{{at, at, indented}}
	}
	// A block on one line can hold only one attribute.
	if own := bytes.TrimSpace(f.Text[open:closing]); len(own) > 0 {
		indented = indent + string(own) + "\n" + indented
	}
	return []Edit{{open, closing, "\n" + indented + indentation(f.Text, block.TypeRange.Start.Byte)}}
}
