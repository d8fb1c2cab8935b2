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

// A check gives up past this many nested schemas, or this many steps and so many more
// for each byte of input. References that branch could else take for ever.
const deepestSchemas, baseSteps, stepsPerByte = 8 * deepest, 1_000_000, 50

// Check says why a JSON text does not meet the schema. The error quotes no value of it.
func (s *Schema) Check(ctx context.Context, data []byte) error {
	v, err := parse(data)
	if err != nil {
		return err
	}
	c := &checker{Schema: s, ctx: ctx, steps: baseSteps + stepsPerByte*len(data)}
	_, failed := c.check(s.root, v)
	// Under "not", giving up would pass for success.
	if c.gaveUp {
		return errors.New("the schema refers to itself without end, or takes too long on this input")
	} else if failed != nil {
		return failed
	}
	return nil
}

type checker struct {
	*Schema
	ctx          context.Context
	steps, depth int
	gaveUp       bool
}

// fault is a value that fails a keyword.
type fault struct {
	// path leads from the value up to the root.
	path []string
	text string
}

func faultf(format string, args ...any) *fault { return &fault{text: fmt.Sprintf(format, args...)} }

func (f *fault) Error() string {
	path := slices.Clone(f.path)
	if slices.Reverse(path); len(path) == 0 {
		return "the value " + f.text
	}
	return "/" + strings.Join(path, "/") + " " + f.text
}

// evaluated holds the members or items that some keyword has looked at.
type evaluated map[*value]bool

func (c *checker) check(node, v *value) (evaluated, *fault) {
	c.steps--
	c.depth++
	defer func() { c.depth-- }()
	if c.gaveUp = c.gaveUp || c.steps < 0 || c.depth > deepestSchemas || c.steps%1024 == 0 && c.ctx.Err() != nil; c.gaveUp {
		return nil, nil
	} else if node.kind == boolean && !node.isTrue() {
		return nil, faultf("is not allowed")
	}
	seen := evaluated{}
	if ref := node.members["$ref"]; ref != nil {
		if failed := c.also(c.refs[ref.text], v, seen); failed != nil || c.refsAlone {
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

// also checks the same value against another schema, if there is one.
func (c *checker) also(node, v *value, seen evaluated) *fault {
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

func (c *checker) checkAny(k keywords, v *value) *fault {
	if types := k["type"]; types != nil && !slices.ContainsFunc(listOf(types), func(name *value) bool { return v.is(kind(name.text)) }) {
		var names []string
		for _, name := range listOf(types) {
			names = append(names, name.text)
		}
		return faultf("has type %s, and must have type %s", v.kind, strings.Join(names, " or "))
	}
	for _, keyword := range [...]string{"const", "enum"} {
		if choices := k[keyword]; choices != nil && !c.choices[choices][v.key()] {
			return faultf("is not what its %s allows", keyword)
		}
	}
	return nil
}

func (c *checker) checkLogic(k keywords, v *value, seen evaluated) *fault {
	for _, node := range k.list("allOf") {
		if failed := c.also(node, v, seen); failed != nil {
			return failed
		}
	}
	for _, keyword := range [...]string{"anyOf", "oneOf"} {
		met := 0
		for _, node := range k.list(keyword) {
			if c.also(node, v, seen) == nil {
				met++
			}
		}
		if k[keyword] != nil && (met == 0 || met > 1 && keyword == "oneOf") {
			return faultf("meets %d of the schemas of its %s", met, keyword)
		}
	}
	if k["not"] != nil && c.also(k["not"], v, evaluated{}) == nil {
		return faultf("meets the schema of its not")
	}
	if k["if"] == nil {
		return nil
	} else if c.also(k["if"], v, seen) == nil {
		return c.also(k["then"], v, seen)
	}
	return c.also(k["else"], v, seen)
}

func checkNumber(k keywords, v *value) *fault {
	for _, bound := range [...]struct {
		inclusive, exclusive, within, beyond string
		side                                 int
	}{{"minimum", "exclusiveMinimum", "at least", "above", -1}, {"maximum", "exclusiveMaximum", "at most", "below", 1}} {
		inclusive, exclusive := k[bound.inclusive], k[bound.exclusive]
		// In draft 4 it is a flag on the other.
		if exclusive.isTrue() {
			exclusive = inclusive
		}
		if exclusive != nil && exclusive.kind == number && v.number().Cmp(exclusive.number()) != -bound.side {
			return faultf("must be %s %s", bound.beyond, exclusive.text)
		} else if inclusive != nil && v.number().Cmp(inclusive.number()) == bound.side {
			return faultf("must be %s %s", bound.within, inclusive.text)
		}
	}
	if factor := k["multipleOf"]; factor != nil && !new(big.Rat).Quo(v.number(), factor.number()).IsInt() {
		return faultf("must be a multiple of %s", factor.text)
	}
	return nil
}

// checkCount holds a count to the keywords minNAME and maxNAME.
func checkCount(k keywords, name string, count int, what string) *fault {
	if least := k["min"+name]; least != nil && least.number().Cmp(big.NewRat(int64(count), 1)) > 0 {
		return faultf("has %d %s, and needs at least %s", count, what, least.text)
	} else if most := k["max"+name]; most != nil && most.number().Cmp(big.NewRat(int64(count), 1)) < 0 {
		return faultf("has %d %s, and may have at most %s", count, what, most.text)
	}
	return nil
}

func (c *checker) checkString(k keywords, v *value) *fault {
	if pattern := k["pattern"]; pattern != nil && !c.patterns[pattern.text].MatchString(v.text) {
		return faultf("must match %#q", pattern.text)
	}
	return checkCount(k, "Length", utf8.RuneCountInString(v.text), "characters")
}
