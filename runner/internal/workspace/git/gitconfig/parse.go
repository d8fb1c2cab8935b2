// Package gitconfig reads git's configuration files, and says which settings cannot make git run a command.
//
// A parser that differs from git's would let a setting pass unseen, so this one follows git byte for byte,
// and a test compares the two.
package gitconfig

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// Entry is one setting.
type Entry struct {
	// Key is section.name or section.subsection.name. Only the subsection keeps its case.
	Key   string
	Value string
	// Implicit marks a key with no equals sign, which git takes for true.
	Implicit bool
}

// Split returns the parts of the key.
func (e Entry) Split() (section, subsection, name string) {
	section, rest, _ := strings.Cut(e.Key, ".")
	if i := strings.LastIndexByte(rest, '.'); i >= 0 {
		return section, rest[:i], rest[i+1:]
	}
	return section, "", rest
}

// Pattern returns the key with * in the place of its subsection.
func (e Entry) Pattern() string {
	if strings.Count(e.Key, ".") < 2 {
		return e.Key
	}
	section, _, name := e.Split()
	return section + ".*." + name
}

// False reports whether the value is one of git's words for false.
func (e Entry) False() bool {
	switch strings.ToLower(e.Value) {
	case "", "false", "no", "off", "0":
		return !e.Implicit
	}
	return false
}

// Parse returns a file's settings in order. With an error, it returns those that come before it.
func Parse(data []byte) (entries []Entry, err error) {
	s := scanner{data: bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")), []byte("\r\n"), []byte("\n"))}
	section := ""
	for ok := true; ok; {
		switch c := s.next(); {
		case s.ended && bytes.IndexByte(data, 0) >= 0:
			// Git cuts keys and values short at a NUL.
			return entries, errors.New("it contains a NUL byte")
		case s.ended:
			return entries, nil
		case isSpace(c):
		case c == '#' || c == ';':
			s.skipLine()
		case c == '[':
			section, ok = s.section()
		default:
			var e Entry
			if e, ok = s.entry(section, c); ok {
				entries = append(entries, e)
			}
		}
	}
	return entries, fmt.Errorf("line %d is malformed", 1+bytes.Count(s.data[:max(s.offset-1, 0)], []byte("\n")))
}

type scanner struct {
	data   []byte
	offset int
	ended  bool
}

// next returns a line feed at the end of the data.
func (s *scanner) next() byte {
	if s.ended = s.offset == len(s.data); s.ended {
		return '\n'
	}
	s.offset++
	return s.data[s.offset-1]
}

func (s *scanner) skipLine() {
	for c := s.next(); c != '\n'; {
		c = s.next()
	}
}

func isSpace(c byte) bool  { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isInName(c byte) bool { return isLetter(c) || '0' <= c && c <= '9' || c == '-' }

// section reads a header after its opening bracket, and returns the prefix of its keys.
func (s *scanner) section() (prefix string, ok bool) {
	var name []byte
	c := s.next()
	for ; isInName(c) || c == '.'; c = s.next() {
		name = append(name, c)
	}
	if name = append(bytes.ToLower(name), '.'); !isSpace(c) {
		return string(name), c == ']' && len(name) > 1
	}
	for isSpace(c) && c != '\n' {
		c = s.next()
	}
	if c != '"' {
		return "", false
	}
	for c = s.next(); c != '"'; c = s.next() {
		if c == '\\' {
			c = s.next()
		}
		if c == '\n' {
			return "", false
		}
		name = append(name, c)
	}
	return string(name) + ".", s.next() == ']'
}

// entry reads a setting whose first byte is c.
func (s *scanner) entry(prefix string, c byte) (e Entry, ok bool) {
	if !isLetter(c) {
		return e, false
	}
	var name []byte
	for ; isInName(c); c = s.next() {
		name = append(name, c)
	}
	for c == ' ' || c == '\t' {
		c = s.next()
	}
	if e = (Entry{Key: prefix + strings.ToLower(string(name)), Implicit: c == '\n'}); c != '=' {
		return e, e.Implicit
	}
	e.Value, ok = s.value()
	return e, ok
}

func (s *scanner) value() (text string, ok bool) {
	const escapes, escaped = `ntb"\`, "\n\t\b\"\\"
	var value, spaces []byte
	for quoted := false; ; {
		c := s.next()
		switch {
		case c == '\n':
			return string(value), !quoted
		case quoted:
		case c == '#' || c == ';':
			s.skipLine()
			return string(value), true
		case isSpace(c):
			// Before git 2.45 a tab inside a value becomes a space.
			if len(value) > 0 {
				spaces = append(spaces, c)
			}
			continue
		}
		switch value, spaces = append(value, spaces...), nil; c {
		case '"':
			quoted = !quoted
		case '\\':
			c = s.next()
			if i := strings.IndexByte(escapes, c); i >= 0 {
				value = append(value, escaped[i])
			} else if c != '\n' {
				return "", false
			}
		default:
			value = append(value, c)
		}
	}
}
