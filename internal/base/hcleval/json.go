package hcleval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

// ReadJSON parses a file that is one JSON object, and returns its fields in source order.
// Strings are not templates, and a field named "//" is a comment.
func (ev *Evaluator) ReadJSON(name string, text []byte) []Field {
	text, ok := ev.addSource(name, text)
	if !ok {
		return nil
	}
	if offset, problem := prescanJSON(text); problem != "" {
		ev.Errorf(positionAt(name, text, offset), "%s", problem)
		return nil
	}
	whole := hcl.Range{Filename: name}
	file, diags := hcljson.Parse(text, name)
	if !ev.Report(diags, whole) {
		return nil
	}
	attributes, diags := file.Body.JustAttributes()
	ev.Report(diags, whole)
	var fields []Field
	for _, attr := range slices.SortedFunc(maps.Values(attributes), func(x, y *hcl.Attribute) int { return x.Range.Start.Byte - y.Range.Start.Byte }) {
		at := Origin(attr.NameRange)
		if value, diags := attr.Expr.Value(nil); ev.Report(diags, attr.Range) && ev.chargeValue(value, at.Position) {
			fields = append(fields, Field{attr.Name, value, at})
		}
	}
	return fields
}

// prescanJSON checks the syntax and the limits that HCL's parser needs, and returns the
// first problem with its offset.
func prescanJSON(text []byte) (offset int, problem string) {
	if offset := invalidUTF8(text); offset >= 0 {
		return offset, notUTF8
	}
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return max(int(bad.Offset)-1, 0), "the file is not valid JSON: " + bad.Error()
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for tokens, depth := 0, 0; tokens == 0 || depth > 0; tokens++ {
		token, err := decoder.Token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		switch number, _ := token.(json.Number); {
		case err != nil || tokens == 0 && token != json.Delim('{'):
			problem = `the file must be one JSON object, as in {"NAME": "value"}`
		case depth > MaxNesting:
			problem = fmt.Sprintf("nesting is limited to %d", MaxNesting)
		case len(number) > MaxDigits:
			problem = fmt.Sprintf("a number is limited to %d digits", MaxDigits)
		case tokens > 2*MaxEntries:
			problem = fmt.Sprintf("a JSON file is limited to %d keys and values", 2*MaxEntries)
		}
		if problem != "" {
			return int(decoder.InputOffset()) - 1, problem
		}
	}
	return 0, ""
}
