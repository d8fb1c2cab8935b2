// Package varset holds the values that are given for a policy file's variables: texts from
// --var, and typed values from variable files, the configuration and extends.
package varset

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

// Set maps names to values. It never changes, so it can be shared. The zero value is empty.
type Set struct{ values map[string]Value }

// Value is what is given for one variable.
type Value struct {
	// Typed is [cty.NilVal] for a text, which is read according to the variable's type.
	Typed cty.Value
	Text  string
	// At is where a typed value is written.
	At policy.Position
}

// IsText reports whether the value is a text from --var.
func (v Value) IsText() bool { return v.Typed.Type() == cty.NilType }

// Texts returns the values of --var.
func Texts(texts map[string]string) Set {
	s := Set{make(map[string]Value, len(texts))}
	for name, text := range texts {
		s.values[name] = Value{Text: text}
	}
	return s
}

// Fields returns the values of an object, such as that of vars = { ... }. Messages name
// the file that has it as path.
func Fields(path string, fields []hcleval.Field) Set {
	s := Set{make(map[string]Value, len(fields))}
	for _, field := range fields {
		at := field.Origin.Position
		at.File = path
		s.values[field.Key] = Value{Typed: field.Value, At: at}
	}
	return s
}

// With returns the values of both sets. Where both have a name, the later one wins.
func (s Set) With(later Set) Set {
	if len(later.values) == 0 {
		return s
	} else if len(s.values) == 0 {
		return later
	}
	both := maps.Clone(s.values)
	maps.Copy(both, later.values)
	return Set{both}
}

// Len returns the number of values.
func (s Set) Len() int { return len(s.values) }

// Names returns the names in order.
func (s Set) Names() []string { return slices.Sorted(maps.Keys(s.values)) }

// Get returns the value for a name.
func Get(s Set, name string) (Value, bool) {
	value, ok := s.values[name]
	return value, ok
}

// Undeclared returns a warning for each typed value whose name is not declared. That is not an
// error, because policies with different variables can share a file of values.
func Undeclared(s Set, declared []string) []string {
	var warnings []string
	for _, name := range s.Names() {
		if value := s.values[name]; !value.IsText() && !slices.Contains(declared, name) {
			if len(warnings) == maxWarnings {
				return append(warnings, "more values are given for variables that are not declared")
			}
			warnings = append(warnings, fmt.Sprintf("%s:%d: no variable %q is declared, so this value is ignored%s",
				value.At.File, value.At.Line, name, hcleval.Hint(name, declared)))
		}
	}
	return warnings
}

const maxWarnings = 10
