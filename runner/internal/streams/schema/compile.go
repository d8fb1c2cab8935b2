// Package schema checks JSON against a JSON Schema, of draft 4 to 2020-12. It is
// written here so that the work of a check is bounded on hostile input. The tests compare
// it with a library and with the official test suite.
package schema

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Schema is a compiled schema.
type Schema struct {
	root *value
	// refOverridesSiblings is true if the keywords next to a $ref are ignored, as they are up to draft 7.
	refOverridesSiblings bool
	refs                 map[string]*value
	anchors              map[string]*value
	patterns             map[string]*regexp.Regexp
	// choices holds the keys of each enum and const.
	choices map[*value]map[string]bool
	seen    map[*value]bool
	// unresolved are the references that have been found but not yet followed.
	unresolved []string
}

// Compile parses a schema. It rejects one that is malformed, or that it could not enforce in full.
func Compile(source []byte) (*Schema, error) {
	root, err := parse(source)
	if err != nil {
		return nil, err
	}
	s := &Schema{
		root: root, refs: map[string]*value{}, anchors: map[string]*value{}, patterns: map[string]*regexp.Regexp{},
		choices: map[*value]map[string]bool{}, seen: map[*value]bool{},
	}
	if dialect := root.members["$schema"]; dialect != nil {
		s.refOverridesSiblings = strings.Contains(dialect.text, "/draft-0")
		if !slices.ContainsFunc([]string{"/draft-04/", "/draft-06/", "/draft-07/", "/2019-09/", "/2020-12/", ".org/schema"},
			func(known string) bool { return strings.Contains(dialect.text, known) }) {
			return nil, fmt.Errorf("its $schema is %q; use draft 4, 6, 7, 2019-09 or 2020-12", dialect.text)
		}
	}
	err = s.compile(root, "#")
	for i := 0; err == nil && i < len(s.unresolved); i++ {
		ref := s.unresolved[i]
		if s.refs[ref] = s.resolve(ref); s.refs[ref] == nil {
			return nil, fmt.Errorf("its $ref %q refers to nothing in the schema", ref)
		}
		err = s.compile(s.refs[ref], ref)
	}
	return s, err
}

func (s *Schema) resolve(ref string) *value {
	fragment, local := strings.CutPrefix(ref, "#")
	fragment, err := url.PathUnescape(fragment)
	if !local || err != nil {
		return nil
	} else if fragment != "" && fragment[0] != '/' {
		return s.anchors[fragment]
	}
	v := s.root
	for _, step := range strings.Split(fragment, "/")[1:] {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(v.items) {
			v = v.items[i]
		} else if v = v.members[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]; v == nil {
			return nil
		}
	}
	return v
}

func (s *Schema) compile(node *value, at string) error {
	if node.kind != object && node.kind != boolean {
		return fmt.Errorf("%s must be a schema: an object, true or false", at)
	} else if s.seen[node] {
		return nil
	}
	s.seen[node] = true
	for _, keyword := range node.names() {
		v, at := node.members[keyword], at+"/"+keyword
		if err := s.compileKeyword(node, keyword, v); err != nil {
			return fmt.Errorf("%s %w", at, err)
		}
		for step, child := range subschemas(keyword, v) {
			if err := s.compile(child, at+step); err != nil {
				return err
			}
		}
	}
	return nil
}

// subschemas returns the schemas within a keyword's value, by their path from it.
func subschemas(keyword string, v *value) map[string]*value {
	children := map[string]*value{}
	switch keyword {
	case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
		for name, child := range v.members {
			if keyword != "dependencies" || child.kind != array {
				children["/"+name] = child
			}
		}
	case "allOf", "anyOf", "oneOf", "prefixItems", "items":
		for i, child := range v.items {
			children["/"+strconv.Itoa(i)] = child
		}
		if v.kind != array {
			children[""] = v
		}
	case "not", "if", "then", "else", "contains", "propertyNames", "additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems":
		children[""] = v
	}
	return children
}

// compileKeyword validates a keyword's value, and stores what Check needs for it.
func (s *Schema) compileKeyword(node *value, keyword string, v *value) error {
	need := func(ok bool, what string) error {
		if ok {
			return nil
		}
		return errors.New("must be " + what)
	}
	switch keyword {
	case "$dynamicRef", "$recursiveRef":
		return errors.New("is not supported; use $ref")
	case "$ref":
		s.unresolved = append(s.unresolved, v.text)
		return need(v.kind == text, "a string")
	case "$anchor", "$dynamicAnchor":
		s.anchors[v.text] = node
	case "$id":
		if name, ok := strings.CutPrefix(v.text, "#"); ok {
			s.anchors[name] = node
		} else if node != s.root {
			return errors.New("starts a nested schema, which is not supported; remove it")
		}
	case "type":
		return need(!slices.ContainsFunc(listOf(v), func(name *value) bool {
			return name.kind != text || !slices.Contains([]kind{null, boolean, number, integer, text, array, object}, kind(name.text))
		}), "null, boolean, number, integer, string, array or object, or a list of them")
	case "const":
		s.choices[v] = map[string]bool{v.key(): true}
	case "enum":
		s.choices[v] = map[string]bool{}
		for _, item := range v.items {
			s.choices[v][item.key()] = true
		}
		return need(v.kind == array, "a list")
	case "minimum", "maximum":
		return need(v.kind == number, "a number")
	case "exclusiveMinimum", "exclusiveMaximum":
		return need(v.kind == number || v.kind == boolean, "a number")
	case "multipleOf":
		return need(v.kind == number && v.number().Sign() > 0, "a number above zero")
	case "minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
		return need(v.is(integer) && v.number().Sign() >= 0, "a whole number, and not negative")
	case "uniqueItems":
		return need(v.kind == boolean, "true or false")
	case "allOf", "anyOf", "oneOf", "prefixItems":
		return need(len(v.items) > 0, "a list of schemas")
	case "required":
		return need(isNames(v), "a list of names")
	case "dependentRequired", "dependencies":
		return need(v.kind == object && !slices.ContainsFunc(v.names(), func(name string) bool {
			return !isNames(v.members[name]) && (keyword != "dependencies" || v.members[name].kind == array)
		}), "an object of lists of names")
	case "properties", "dependentSchemas":
		return need(v.kind == object, "an object")
	case "pattern":
		return cmp.Or(need(v.kind == text, "a string"), s.compilePatterns(v.text))
	case "patternProperties":
		return cmp.Or(need(v.kind == object, "an object"), s.compilePatterns(v.names()...))
	}
	return nil
}

func (s *Schema) compilePatterns(patterns ...string) (err error) {
	for _, pattern := range patterns {
		if s.patterns[pattern], err = regexp.Compile(pattern); err != nil {
			return fmt.Errorf("must be an RE2 expression: %w", err)
		}
	}
	return nil
}

func isNames(v *value) bool {
	return v.kind == array && !slices.ContainsFunc(v.items, func(name *value) bool { return name.kind != text })
}

// listOf returns the items of an array, or else the one value.
func listOf(v *value) []*value {
	if v.kind == array {
		return v.items
	}
	return []*value{v}
}
