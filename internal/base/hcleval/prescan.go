package hcleval

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/policy"
)

// scanner checks the size and nesting of text before HCL parses it. HCL's lexer uses about
// a hundred bytes for each token, and its parser recurses without limit.
type scanner struct {
	text []byte
	at   int
	// open lists the brackets, quotes and heredocs that are not yet closed.
	open              []opening
	tokens, operators int
	// joined counts the bytes that the parser copies, as it joins each piece of a
	// string to all that came before.
	joined  int
	problem string
}

type opening struct {
	kind  byte
	start int
	// marker ends a heredoc.
	marker string
}

const heredoc = '<'

// prescan reports whether text is within the limits that the parser needs.
func (ev *Evaluator) prescan(name string, text []byte) bool {
	s := scanner{text: text, tokens: ev.budget.tokens}
	start := s.scan()
	if ev.budget.tokens = s.tokens; s.problem == "" {
		return true
	}
	ev.Errorf(positionAt(name, text, start), "%s", s.problem)
	return false
}

func positionAt(name string, text []byte, offset int) policy.Position {
	line := text[bytes.LastIndexByte(text[:offset], '\n')+1 : offset]
	return policy.Position{File: name, Line: 1 + bytes.Count(text[:offset], []byte("\n")), Column: 1 + utf8.RuneCount(line)}
}

// scan returns the offset of the problem, if it finds one.
func (s *scanner) scan() int {
	if offset := invalidUTF8(s.text); offset >= 0 {
		s.problem = notUTF8
		return offset
	}
	for s.at < len(s.text) {
		start := s.at
		if kind := s.top().kind; kind == '"' || kind == heredoc {
			s.template()
		} else {
			s.code()
		}
		switch {
		case len(s.open) > MaxNesting:
			s.problem = fmt.Sprintf("nesting is limited to %d", MaxNesting)
		case s.operators > maxOperators:
			s.problem = fmt.Sprintf("a file is limited to %d operators and template directives", maxOperators)
		case s.joined > maxJoined:
			s.problem = "a string is limited in its lines and its $ and % signs, and this one has too many for its length"
		case s.tokens > maxTokens:
			s.problem = fmt.Sprintf("a file is limited to %d entries, and to %d tokens of text", MaxEntries, maxTokens)
		}
		if s.problem != "" {
			return start
		}
	}
	return 0
}

func (s *scanner) top() opening {
	if len(s.open) == 0 {
		return opening{}
	}
	return s.open[len(s.open)-1]
}

func (s *scanner) push(kind byte) { s.open = append(s.open, opening{kind: kind, start: s.at}) }

func (s *scanner) pop() { s.open = s.open[:len(s.open)-1] }

func (s *scanner) take(prefix string) bool {
	found := len(s.text)-s.at >= len(prefix) && string(s.text[s.at:s.at+len(prefix)]) == prefix
	if found {
		s.at += len(prefix)
	}
	return found
}

// line returns the rest of the line, with its newline.
func (s *scanner) line() []byte {
	if i := bytes.IndexByte(s.text[s.at:], '\n'); i >= 0 {
		return s.text[s.at : s.at+i+1]
	}
	return s.text[s.at:]
}

// span returns the length of the run of bytes, from an offset, that pass a test.
func (s *scanner) span(from int, in func(byte) bool) int {
	end := from
	for end < len(s.text) && in(s.text[end]) {
		end++
	}
	return end - from
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' }

// code consumes one token outside a string.
func (s *scanner) code() {
	c := s.text[s.at]
	if c == ' ' || c == '\t' {
		s.at++
		return
	}
	s.tokens++
	switch {
	case c == '#' || s.take("//"):
		s.at += len(s.line())
	case c == '/' && s.comment(), c == '<' && s.heredoc():
	case isLetter(c):
		s.at += s.span(s.at, func(c byte) bool { return isLetter(c) || isDigit(c) || c == '-' })
	case isDigit(c):
		n := s.span(s.at, func(c byte) bool { return isDigit(c) || c == '.' || c|0x20 == 'e' })
		if s.at, s.tokens = s.at+n, s.tokens+min(n, MaxDigits)/4; n > MaxDigits {
			s.problem = fmt.Sprintf("a number is limited to %d digits", MaxDigits)
		}
	case c >= utf8.RuneSelf:
		// HCL's own message for these does not say what is wrong.
		r, size := utf8.DecodeRune(s.text[s.at:])
		if s.at += size; unicode.IsSpace(r) {
			s.problem = fmt.Sprintf("invisible character %U; replace it with a space", r)
		} else if !unicode.IsGraphic(r) {
			s.problem = fmt.Sprintf("invisible character %U; remove it", r)
		}
	default:
		s.punctuation(c)
	}
}

func (s *scanner) punctuation(c byte) {
	s.at++
	switch top := s.top().kind; {
	case c == '"' || c == '(' || c == '[' || c == '{':
		s.push(c)
	case c == ')' && top == '(', c == ']' && top == '[':
		s.pop()
	case c == '}':
		// HCL's lexer counts only braces to find the end of an interpolation.
		for s.top().kind == '(' || s.top().kind == '[' {
			s.pop()
			s.operators++
		}
		if len(s.open) > 0 {
			s.pop()
		}
	case strings.IndexByte("!-+*/%?", c) >= 0:
		s.operators++
	}
}

func (s *scanner) comment() bool {
	if !bytes.HasPrefix(s.text[s.at:], []byte("/*")) {
		return false
	}
	end := bytes.Index(s.text[s.at+2:], []byte("*/"))
	if end < 0 {
		s.problem = "this comment is never closed with */"
		return true
	}
	s.at += end + 4
	return true
}

func (s *scanner) heredoc() bool {
	start := s.at
	if s.take("<<") {
		s.take("-")
		marker := string(s.text[s.at:][:s.span(s.at, func(c byte) bool { return isLetter(c) || isDigit(c) || c == '-' || c >= utf8.RuneSelf })])
		if s.at += len(marker); s.take("\n") && hclsyntax.ValidIdentifier(marker) {
			s.open = append(s.open, opening{heredoc, s.at, marker})
			return true
		}
	}
	s.at = start
	return false
}

// template consumes one piece of a string or a heredoc.
func (s *scanner) template() {
	s.tokens++
	in := s.top()
	quoted := in.kind == '"'
	switch {
	case !quoted && s.text[s.at-1] == '\n' && string(bytes.TrimSpace(s.line())) == in.marker:
		s.at += len(s.line())
		s.pop()
	case quoted && s.take(`"`):
		s.pop()
	case quoted && s.take(`\`):
		s.at = min(s.at+1, len(s.text))
	case s.take("$${"), s.take("%%{"):
		s.joined += s.at - in.start
	case s.take("${"):
		s.push('{')
	case s.take("%{"):
		s.push('{')
		s.operators++
	case s.take("$"), s.take("%"), s.take("\n"):
		s.joined += s.at - in.start
	default:
		s.at += s.span(s.at, func(c byte) bool { return c != '$' && c != '%' && c != '\n' && (!quoted || c != '"' && c != '\\') })
	}
}
