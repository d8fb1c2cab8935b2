// Package yaml writes the little YAML that the exports need. A library would cost
// every launch its package initialisation. All text is quoted, and in ASCII, so
// none can turn into structure or into another type.
package yaml

import (
	"bytes"
	"strconv"
	"strings"
)

// Node is a [Map], a [List], a [Text], an [Int] or a [Bool].
type Node interface {
	// inline returns the node's form on one line, if it has one.
	inline() (string, bool)
}

type (
	// Map keeps its fields in order, and leaves out those whose value is nil.
	Map []Field
	// List is a sequence.
	List []Node
	// Text is a string.
	Text string
	// Int is an integer.
	Int int64
	// Bool is true or false.
	Bool bool
)

// Field is one entry of a [Map]. Its key is written as it is, so it never comes
// from a policy.
type Field struct {
	Key   string
	Value Node
}

// Of makes a field.
func Of(key string, value Node) Field { return Field{key, value} }

// Texts makes a list of strings, or nil of none.
func Texts(texts ...string) Node {
	if len(texts) == 0 {
		return nil
	}
	list := make(List, len(texts))
	for i, text := range texts {
		list[i] = Text(text)
	}
	return list
}

func (m Map) inline() (string, bool)  { return "{}", len(m) == 0 }
func (l List) inline() (string, bool) { return "[]", len(l) == 0 }
func (i Int) inline() (string, bool)  { return strconv.FormatInt(int64(i), 10), true }
func (b Bool) inline() (string, bool) { return strconv.FormatBool(bool(b)), true }

// Each of Go's escapes means the same in YAML.
func (t Text) inline() (string, bool) { return strconv.QuoteToASCII(string(t)), true }

// Encode writes documents beneath a header of comment lines.
func Encode(header string, documents ...Map) []byte {
	out := bytes.NewBufferString(header)
	for i, document := range documents {
		if i > 0 {
			out.WriteString("---\n")
		}
		write(out, document, "", "")
	}
	return out.Bytes()
}

// write starts the node's first line with first, and the others with indent.
func write(out *bytes.Buffer, node Node, first, indent string) {
	if text, ok := node.inline(); ok {
		out.WriteString(first + text + "\n")
		return
	}
	switch node := node.(type) {
	case List:
		for _, item := range node {
			write(out, item, first+"- ", indent+"  ")
			first = indent
		}
	case Map:
		for _, field := range node {
			if field.Value == nil {
				continue
			}
			if text, ok := field.Value.inline(); ok {
				out.WriteString(first + field.Key + ": " + text + "\n")
			} else {
				out.WriteString(first + field.Key + ":\n")
				write(out, field.Value, indent+"  ", indent+"  ")
			}
			first = indent
		}
	}
}

// Dollars doubles each $, which Compose and Kubernetes would otherwise expand.
func Dollars(texts ...string) []string {
	doubled := make([]string, len(texts))
	for i, text := range texts {
		doubled[i] = strings.ReplaceAll(text, "$", "$$")
	}
	return doubled
}
