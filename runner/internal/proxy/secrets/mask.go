package secrets

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// minEncodedLength keeps a few characters of base64 from matching ordinary text.
const minEncodedLength = 8

// Mask holds the forms of secrets, longest first. It finds each under any escapes, and
// overwrites it with as many asterisks as it has bytes, so that lengths and offsets stay valid.
type Mask []form

type form struct {
	text []byte
	// base64 is set for a form that may be wrapped into lines.
	base64 bool
}

// NewMask returns a mask for values in the forms in which servers echo them: verbatim, in
// upper or lower case, and in base64.
func NewMask(values ...string) Mask {
	var mask Mask
	add := func(text string, base64 bool) {
		if text != "" && !slices.ContainsFunc(mask, func(f form) bool { return string(f.text) == text }) {
			mask = append(mask, form{[]byte(text), base64})
		}
	}
	for _, value := range values {
		spellings := []string{value, strings.ReplaceAll(value, " ", "+")}
		if len(value) >= minEncodedLength {
			spellings = append(spellings, strings.ToLower(value), strings.ToUpper(value))
		}
		for _, spelling := range spellings {
			// A part of the value that looks like an escape is decoded along with the real ones.
			for _, layer := range layers([]byte(spelling)) {
				if layer.source == nil || len(layer.text) >= minEncodedLength {
					add(string(layer.text), false)
				}
			}
		}
		// Inside longer base64 text, a value starts at one of three offsets. The characters at
		// both ends also depend on the neighboring bytes, and are left out.
		for offset := range 3 {
			padded := append(make([]byte, offset), value...)
			from, to := (offset*8+5)/6, len(padded)*8/6
			if to-from >= minEncodedLength {
				add(base64.StdEncoding.EncodeToString(padded)[from:to], true)
				add(base64.URLEncoding.EncodeToString(padded)[from:to], true)
			}
		}
	}
	return mask.With(nil)
}

// With returns a mask for the secrets of both.
func (m Mask) With(other Mask) Mask {
	both := slices.Concat(m, other)
	slices.SortStableFunc(both, func(a, b form) int { return len(b.text) - len(a.text) })
	return both
}

// Apply masks text in place.
func (m Mask) Apply(text []byte) { m.apply(text) }

// apply masks text in place, and returns its fully decoded view.
func (m Mask) apply(text []byte) *view {
	views := layers(text)
	decoded := views[len(views)-1].unwrapped()
	// Nothing is overwritten before the search is over, because matches may overlap.
	var found [][2]int
	search := func(v *view, f form) {
		for from := 0; ; {
			at := bytes.Index(v.text[from:], f.text)
			if at < 0 {
				return
			}
			start, _ := v.origin(from + at)
			from += at + len(f.text)
			_, end := v.origin(from - 1)
			found = append(found, [2]int{start, end})
		}
	}
	for _, f := range m {
		if !f.base64 {
			for _, v := range views {
				search(v, f)
			}
		} else if search(decoded, f); len(views) > 1 {
			// A backslash before the base64 text turns its first character into an escape.
			search(views[0], f)
		}
	}
	for _, span := range found {
		for i := span[0]; i < span[1]; i++ {
			if text[i] != '\r' && text[i] != '\n' {
				text[i] = '*'
			}
		}
	}
	return decoded
}

// Header masks the values of headers, and deletes a header whose name contains a secret in any
// letter case.
func (m Mask) Header(header http.Header) {
	if len(m) == 0 {
		return
	}
	for name, values := range header {
		views := layers([]byte(name))
		decodedName := views[len(views)-1].text
		if slices.ContainsFunc(m, func(f form) bool {
			return len(f.text) >= minEncodedLength && len(f.text) <= len(name) && bytes.Contains(bytes.ToLower(decodedName), bytes.ToLower(f.text))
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
