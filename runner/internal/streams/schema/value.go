package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// kind is a JSON type, by its name in a schema.
type kind string

const (
	null    kind = "null"
	boolean kind = "boolean"
	number  kind = "number"
	integer kind = "integer"
	text    kind = "string"
	array   kind = "array"
	object  kind = "object"
)

// value is a JSON value. Numbers are exact.
type value struct {
	kind kind
	// text is a string's content, or the source text of a literal or a number.
	text    string
	items   []*value
	members map[string]*value
}

// These limits keep hostile input from exhausting the stack or making arithmetic slow.
const maxDepth, maxNumberLength, maxExponent = 256, 400, 400

// parse rejects input that parsers disagree on: duplicate names in an object, and text
// that is not UTF-8. Its errors quote nothing from the input.
func parse(data []byte) (*value, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	v, err := parseValue(decoder)
	if err == nil {
		if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
			return nil, errors.New("something follows its JSON value")
		}
	}
	switch syntaxErr, syntactic := errors.AsType[*jsontext.SyntacticError](err); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return nil, errors.New("an object in it has a duplicate name")
	case syntactic:
		return nil, fmt.Errorf("it is not JSON at byte %d", syntaxErr.ByteOffset)
	case errors.Is(err, io.EOF):
		return nil, errors.New("it is empty")
	}
	return v, err
}

func parseValue(decoder *jsontext.Decoder) (*value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	} else if decoder.StackDepth() > maxDepth {
		return nil, fmt.Errorf("it is nested deeper than %d", maxDepth)
	}
	switch token.Kind() {
	case 'n':
		return &value{kind: null, text: "null"}, nil
	case 't', 'f':
		return &value{kind: boolean, text: token.String()}, nil
	case '"':
		return &value{kind: text, text: token.String()}, nil
	case '0':
		return parseNumber(token.String())
	}
	v := &value{kind: array}
	if token.Kind() == '{' {
		v.kind, v.members = object, map[string]*value{}
	}
	for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
		item, err := parseValue(decoder)
		if err == nil && v.kind == object {
			v.members[item.text], err = parseValue(decoder)
		} else {
			v.items = append(v.items, item)
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = decoder.ReadToken()
	return v, err
}

func parseNumber(literal string) (*value, error) {
	_, exponent, _ := strings.Cut(strings.ToLower(literal), "e")
	if power, _ := strconv.Atoi(exponent); len(literal) > maxNumberLength || power > maxExponent || power < -maxExponent {
		return nil, fmt.Errorf("a number in it has more than %d digits", maxNumberLength)
	}
	return &value{kind: number, text: literal}, nil
}

func (v *value) number() *big.Rat {
	n, _ := new(big.Rat).SetString(v.text)
	return n
}

func (v *value) is(k kind) bool {
	return v.kind == k || k == integer && v.kind == number && v.number().IsInt()
}

func (v *value) isTrue() bool { return v != nil && v.kind == boolean && v.text == "true" }

func (v *value) names() []string { return slices.Sorted(maps.Keys(v.members)) }

// key returns a string that is the same for two values exactly when they are equal.
func (v *value) key() string { return string(v.appendKey(nil)) }

func (v *value) appendKey(out []byte) []byte {
	switch v.kind {
	case number:
		return append(out, v.number().RatString()...)
	case text:
		return strconv.AppendQuote(out, v.text)
	case null, boolean:
		return append(out, v.text...)
	}
	out = append(append(out, v.kind...), '(')
	for _, item := range v.items {
		out = append(item.appendKey(out), ',')
	}
	for _, name := range v.names() {
		out = append(v.members[name].appendKey(strconv.AppendQuote(out, name)), ',')
	}
	return append(out, ')')
}
