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
	// text is a string's content, or the spelling of a literal or a number.
	text    string
	items   []*value
	members map[string]*value
}

// These keep hostile input from running away with the stack, or with arithmetic.
const deepest, longestNumber, largestExponent = 256, 400, 400

// parse refuses what parsers disagree on: a name that an object has twice, and text
// that is not UTF-8. Its errors quote nothing of the input.
func parse(data []byte) (*value, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	v, err := parseValue(decoder)
	if err == nil {
		if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
			return nil, errors.New("something follows its JSON value")
		}
	}
	switch fault, syntactic := errors.AsType[*jsontext.SyntacticError](err); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return nil, errors.New("an object in it has one name twice")
	case syntactic:
		return nil, fmt.Errorf("it is not JSON at byte %d", fault.ByteOffset)
	case errors.Is(err, io.EOF):
		return nil, errors.New("it is empty")
	}
	return v, err
}

func parseValue(decoder *jsontext.Decoder) (*value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	} else if decoder.StackDepth() > deepest {
		return nil, fmt.Errorf("it is nested deeper than %d", deepest)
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

func parseNumber(spelling string) (*value, error) {
	_, exponent, _ := strings.Cut(strings.ToLower(spelling), "e")
	if power, _ := strconv.Atoi(exponent); len(spelling) > longestNumber || power > largestExponent || power < -largestExponent {
		return nil, fmt.Errorf("a number in it has more than %d digits", longestNumber)
	}
	return &value{kind: number, text: spelling}, nil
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

// key is the same for two values just when they are equal.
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
