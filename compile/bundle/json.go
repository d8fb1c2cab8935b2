package bundle

import (
	"bytes"
	"encoding/json"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

func jsonFile[T any](name string, field *T) artifact {
	return artifact{
		name:   name,
		encode: func() ([]byte, error) { return EncodeJSON(field) },
		decode: func(text []byte) error { return decodeJSON(text, field) },
	}
}

// EncodeJSON formats a value as a bundle's files are formatted: indented, with each object
// that holds only scalars on one line, so that one rule is one line of a diff.
//
// Deprecated: Use [Bundle.Files] to get the encoded artifacts.
func EncodeJSON(value any) ([]byte, error) {
	var indented bytes.Buffer
	encoder := json.NewEncoder(&indented)
	encoder.SetIndent("", "\t")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	var text []byte
	// open is the offset of the current object, or -1 if it holds more than scalars.
	open := -1
	for line := range bytes.Lines(indented.Bytes()) {
		text = append(text, line...)
		switch {
		case bytes.HasSuffix(line, []byte("{\n")):
			open = len(text) - 1
		case bytes.HasSuffix(line, []byte("[\n")):
			open = -1
		case open >= 0 && bytes.HasPrefix(bytes.TrimLeft(line, "\t"), []byte("}")):
			// Inside strings, tabs and newlines are escaped.
			members := slices.DeleteFunc(text[open:], func(c byte) bool { return c == '\t' || c == '\n' })
			text, open = append(text[:open+len(members)], '\n'), -1
		}
	}
	return text, nil
}

// decodeJSON uses version 2 of the JSON package, which takes less than half the
// time, and rejects a key that is repeated or in the wrong letter case.
func decodeJSON(text []byte, into any) error {
	// A key that this build does not know may be a rule that it would not enforce.
	return jsonv2.Unmarshal(text, into, jsonv2.RejectUnknownMembers(true), jsonv1.FormatDurationAsNano(true))
}
