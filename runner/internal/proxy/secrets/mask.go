package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minEncodedLength keeps a few characters of base64 from matching ordinary text.
const minEncodedLength = 8

// Mask holds the encodings of secrets, longest first. It overwrites each with the same number
// of asterisks, so that lengths and offsets stay valid.
type Mask [][]byte

// NewMask returns a mask for values in the forms in which servers echo them: verbatim, in
// upper or lower case, escaped for a URL, JSON or HTML, and in base64.
func NewMask(values ...string) Mask {
	var all []string
	for _, value := range values {
		quoted, _ := json.Marshal(value) // a string always has an encoding
		escaped := string(quoted[1 : len(quoted)-1])
		all = append(all, value, url.PathEscape(value), escaped,
			strings.ReplaceAll(escaped, "/", `\/`), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value))
		query, markup := url.QueryEscape(value), html.EscapeString(value)
		strict := strings.ReplaceAll(query, "+", "%20")
		all = append(all, query, strict, strings.ReplaceAll(strict, "%2F", "/"), markup, strings.ReplaceAll(markup, "+", "&#43;"))
		if len(value) >= minEncodedLength {
			all = append(all, strings.ToLower(value), strings.ToUpper(value))
		}
		// Inside longer base64 text, a value starts at one of three offsets. The characters at
		// both ends also depend on the neighboring bytes, and are left out.
		for offset := range 3 {
			padded := append(make([]byte, offset), value...)
			from, to := (offset*8+5)/6, len(padded)*8/6
			if to-from >= minEncodedLength {
				all = append(all, base64.StdEncoding.EncodeToString(padded)[from:to], base64.URLEncoding.EncodeToString(padded)[from:to])
			}
		}
	}
	slices.Sort(all)
	var mask Mask
	for _, encoding := range slices.Compact(all) {
		if encoding != "" {
			mask = append(mask, []byte(encoding))
		}
	}
	return mask.sorted()
}

func (m Mask) sorted() Mask {
	slices.SortStableFunc(m, func(a, b []byte) int { return len(b) - len(a) })
	return m
}

// Apply masks text in place.
func (m Mask) Apply(text []byte) {
	for _, encoding := range m {
		for rest := text; ; {
			at := bytes.Index(rest, encoding)
			if at < 0 {
				break
			}
			for i := range encoding {
				rest[at+i] = '*'
			}
			rest = rest[at+len(encoding):]
		}
	}
}

// Header masks the values of headers, and deletes a header whose name contains a secret in any
// letter case.
func (m Mask) Header(header http.Header) {
	if len(m) == 0 {
		return
	}
	for name, values := range header {
		if slices.ContainsFunc(m, func(s []byte) bool {
			return len(s) >= minEncodedLength && len(s) <= len(name) && strings.Contains(strings.ToLower(name), strings.ToLower(string(s)))
		}) {
			delete(header, name)
		}
		for i, value := range values {
			text := []byte(value)
			if m.Apply(text); string(text) != value {
				values[i] = string(text)
			}
		}
	}
}
