package lang

import (
	"bytes"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/policy"
)

// Values are values for variables that keep their types. The zero value is empty.
type Values varset.Set

// With returns the values of both. Where both have a name, the later one wins.
func (v Values) With(later Values) Values { return Values(varset.Set(v).With(varset.Set(later))) }

// ParseValues parses a variable file: NAME = VALUE lines, or a JSON object if the path ends in
// .json. The path is not read. If the text is invalid, the error is a [Diagnostics].
func ParseValues(path string, text []byte) (Values, error) {
	l := newLoader(path, nil)
	var fields []hcleval.Field
	if strings.EqualFold(filepath.Ext(path), ".json") {
		fields = l.ReadJSON(filepath.Base(path), text)
	} else {
		fields = l.readAssignments(path, text)
	}
	if err := l.err(); err != nil {
		return Values{}, err
	}
	return Values(varset.Fields(path, fields)), nil
}

func (l *loader) readAssignments(path string, text []byte) []hcleval.Field {
	if clean, err := hcleval.ToUTF8(text[:min(len(text), 1024)]); err == nil && bytes.HasPrefix(bytes.TrimSpace(clean), []byte("{")) {
		l.Errorf(policy.Position{File: filepath.Base(path)}, "the file looks like JSON; end its name with .json")
		return nil
	}
	top := l.Read(path, text, "a variable file")
	for _, block := range top.Syntax.Blocks {
		l.Errorf(hcleval.Position(block.TypeRange), "a variable file has no blocks; write each value as NAME = VALUE")
	}
	var fields []hcleval.Field
	for _, attr := range top.Attributes() {
		if value, ok := top.Eval(attr.Expr); ok {
			fields = append(fields, hcleval.Field{Key: attr.Name, Value: value, Origin: hcleval.Origin(attr.NameRange)})
		}
	}
	return fields
}
