package schema

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// A check is aborted beyond this depth of nested schemas, or after baseSteps plus stepsPerByte
// for each byte of input. Branching references could otherwise take exponential time.
const maxSchemaDepth, baseSteps, stepsPerByte = 8 * maxDepth, 1_000_000, 50

// Check returns an error if a JSON text does not match the schema. The error quotes no value from the text.
func (s *Schema) Check(ctx context.Context, data []byte) error {
	v, err := parse(data)
	if err != nil {
		return err
	}
	c := &checker{Schema: s, ctx: ctx, steps: baseSteps + stepsPerByte*len(data)}
	_, failed := c.check(s.root, v)
	// Under "not", an aborted check would look like success.
	if c.aborted {
		return errors.New("the schema refers to itself in a loop, or takes too long on this input")
	} else if failed != nil {
		return failed
	}
	return nil
}

type checker struct {
	*Schema
	ctx          context.Context
	steps, depth int
	aborted      bool
}

// violation describes a value that fails a keyword.
type violation struct {
	// path leads from the value up to the root.
	path []string
	text string
}

func violationf(format string, args ...any) *violation {
	return &violation{text: fmt.Sprintf(format, args...)}
}

func (f *violation) Error() string {
	path := slices.Clone(f.path)
	if slices.Reverse(path); len(path) == 0 {
		return "the value " + f.text
	}
	return "/" + strings.Join(path, "/") + " " + f.text
}

// evaluated holds the members or items that some keyword has evaluated.
type evaluated map[*value]bool

func (c *checker) check(node, v *value) (evaluated, *violation) {
	c.steps--
	c.depth++
	defer func() { c.depth-- }()
	if c.aborted = c.aborted || c.steps < 0 || c.depth > maxSchemaDepth || c.steps%1024 == 0 && c.ctx.Err() != nil; c.aborted {
		return nil, nil
	} else if node.kind == boolean && !node.isTrue() {
		return nil, violationf("is not allowed")
	}
	seen := evaluated{}
	if ref := node.members["$ref"]; ref != nil {
		if failed := c.checkInPlace(c.refs[ref.text], v, seen); failed != nil || c.refOverridesSiblings {
			return seen, failed
		}
	}
	failed := c.checkAny(node.members, v)
	if failed == nil {
		failed = c.checkLogic(node.members, v, seen)
	}
	switch {
	case failed != nil:
	case v.kind == number:
		failed = checkNumber(node.members, v)
	case v.kind == text:
		failed = c.checkString(node.members, v)
	case v.kind == array:
		failed = c.checkArray(node.members, v, seen)
	case v.kind == object:
		failed = c.checkObject(node.members, v, seen)
	}
	return seen, failed
}

// checkInPlace checks the same value against another schema, if there is one.
func (c *checker) checkInPlace(node, v *value, seen evaluated) *violation {
	if node == nil {
		return nil
	}
	more, failed := c.check(node, v)
	if failed == nil {
		maps.Copy(seen, more)
	}
	return failed
}

// keywords are the members of a schema.
type keywords map[string]*value

func (k keywords) list(name string) []*value {
	if v := k[name]; v != nil {
		return v.items
	}
	return nil
}

func (c *checker) checkAny(k keywords, v *value) *violation {
	if types := k["type"]; types != nil && !slices.ContainsFunc(listOf(types), func(name *value) bool { return v.is(kind(name.text)) }) {
		var names []string
		for _, name := range listOf(types) {
			names = append(names, name.text)
		}
		return violationf("has type %s, and must have type %s", v.kind, strings.Join(names, " or "))
	}
	for _, keyword := range [...]string{"const", "enum"} {
		if choices := k[keyword]; choices != nil && !c.choices[choices][v.key()] {
			return violationf("is not allowed by its %s keyword", keyword)
		}
	}
	return nil
}

func (c *checker) checkLogic(k keywords, v *value, seen evaluated) *violation {
	for _, node := range k.list("allOf") {
		if failed := c.checkInPlace(node, v, seen); failed != nil {
			return failed
		}
	}
	for _, keyword := range [...]string{"anyOf", "oneOf"} {
		matched := 0
		for _, node := range k.list(keyword) {
			if c.checkInPlace(node, v, seen) == nil {
				matched++
			}
		}
		if k[keyword] != nil && (matched == 0 || matched > 1 && keyword == "oneOf") {
			return violationf("matches %d of the schemas in its %s keyword", matched, keyword)
		}
	}
	if k["not"] != nil && c.checkInPlace(k["not"], v, evaluated{}) == nil {
		return violationf("matches the schema in its not keyword")
	}
	if k["if"] == nil {
		return nil
	} else if c.checkInPlace(k["if"], v, seen) == nil {
		return c.checkInPlace(k["then"], v, seen)
	}
	return c.checkInPlace(k["else"], v, seen)
}

func checkNumber(k keywords, v *value) *violation {
	for _, bound := range [...]struct {
		inclusive, exclusive, within, beyond string
		side                                 int
	}{{"minimum", "exclusiveMinimum", "at least", "above", -1}, {"maximum", "exclusiveMaximum", "at most", "below", 1}} {
		inclusive, exclusive := k[bound.inclusive], k[bound.exclusive]
		// In draft 4 the exclusive keyword is a boolean that modifies the inclusive one.
		if exclusive.isTrue() {
			exclusive = inclusive
		}
		if exclusive != nil && exclusive.kind == number && v.number().Cmp(exclusive.number()) != -bound.side {
			return violationf("must be %s %s", bound.beyond, exclusive.text)
		} else if inclusive != nil && v.number().Cmp(inclusive.number()) == bound.side {
			return violationf("must be %s %s", bound.within, inclusive.text)
		}
	}
	if factor := k["multipleOf"]; factor != nil && !new(big.Rat).Quo(v.number(), factor.number()).IsInt() {
		return violationf("must be a multiple of %s", factor.text)
	}
	return nil
}

// checkCount checks a count against the keywords minNAME and maxNAME.
func checkCount(k keywords, name string, count int, what string) *violation {
	if least := k["min"+name]; least != nil && least.number().Cmp(big.NewRat(int64(count), 1)) > 0 {
		return violationf("has %d %s, and needs at least %s", count, what, least.text)
	} else if most := k["max"+name]; most != nil && most.number().Cmp(big.NewRat(int64(count), 1)) < 0 {
		return violationf("has %d %s, and may have at most %s", count, what, most.text)
	}
	return nil
}

func (c *checker) checkString(k keywords, v *value) *violation {
	if pattern := k["pattern"]; pattern != nil && !c.patterns[pattern.text].MatchString(v.text) {
		return violationf("must match %#q", pattern.text)
	}
	return checkCount(k, "Length", utf8.RuneCountInString(v.text), "characters")
}
