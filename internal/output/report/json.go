package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lint"
)

const jsonVersion = 1

type jsonReport struct {
	Version   int              `json:"version"`
	Failed    bool             `json:"failed"`
	FailOn    lint.Severity    `json:"fail_on"`
	Base      string           `json:"base,omitempty"`
	Boundary  string           `json:"boundary,omitempty"`
	Config    string           `json:"config,omitempty"`
	Policies  []gate.Result    `json:"policies"`
	Findings  []*gate.Finding  `json:"findings"`
	Errors    []gate.LoadError `json:"errors"`
	Deleted   []gate.PolicyRef `json:"deleted"`
	Templates []string         `json:"templates,omitempty"`
}

func (r *Report) writeJSON(w io.Writer) error {
	document := jsonReport{
		Version: jsonVersion, Failed: r.Failed(), FailOn: r.Threshold, Base: r.Base, Boundary: r.Boundary, Config: r.Config,
		Policies: orEmpty(r.Results), Findings: []*gate.Finding{}, Errors: orEmpty(r.Errors), Deleted: orEmpty(r.Deleted), Templates: r.Templates,
	}
	for _, f := range r.findings {
		document.Findings = append(document.Findings, f.Finding)
	}
	return encode(w, document)
}

// orEmpty makes a nil list an empty one, so that it is not encoded as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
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
