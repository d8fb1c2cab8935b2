package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sbxc/sbxc/lint"
)

const jsonVersion = 1

func (r *Report) writeJSON(w io.Writer) error {
	return encode(w, struct {
		Version  int            `json:"version"`
		Failed   bool           `json:"failed"`
		FailOn   lint.Severity  `json:"fail_on"`
		Base     string         `json:"base,omitempty"`
		Boundary string         `json:"boundary,omitempty"`
		Policies []lint.Result  `json:"policies"`
		Findings []lint.Finding `json:"findings"`
	}{jsonVersion, r.Failed(), r.Threshold, r.Base, r.Boundary, r.Results, r.findings()})
}

// encode writes indented JSON. It also escapes the non-printing characters that JSON allows
// unescaped, because the output may be shown on a terminal.
func encode[T any](w io.Writer, document T) error {
	data, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	for {
		i := bytes.IndexFunc(data, func(c rune) bool { return c > '~' && !unicode.IsGraphic(c) })
		if i < 0 {
			_, err = fmt.Fprintf(w, "%s\n", data)
			return err
		}
		c, size := utf8.DecodeRune(data[i:])
		fmt.Fprintf(w, "%s", data[:i])
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(w, `\u%04x`, unit)
		}
		data = data[i+size:]
	}
}
