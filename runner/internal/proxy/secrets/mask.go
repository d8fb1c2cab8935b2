package secrets

import (
	"bytes"
	"encoding/base64"
	"html"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// minEncodedLength keeps a few characters of base64 from matching ordinary text.
const minEncodedLength = 8

// Mask holds the forms of secrets, longest first. It finds each under any escapes, and
// overwrites it with as many asterisks as it has bytes, so that lengths and offsets stay valid.
type Mask []form

type form struct {
	text []byte
	// unwrapped is set for base64, which may be wrapped into lines. It is what
	// [view.unwrapped] leaves of the text.
	unwrapped []byte
}

// NewMask returns a mask for values in the forms in which servers echo them: verbatim, in
// upper or lower case, read as Latin-1, and in base64.
func NewMask(values ...string) Mask {
	var mask Mask
	for _, value := range values {
		for _, reading := range readings(value) {
			mask.addSpellings(reading)
			mask.addBase64(reading)
		}
	}
	return mask.With(nil)
}

// readings returns the texts that a server may take a header's bytes for. Many read each byte
// as one character.
func readings(value string) []string {
	var latin1, windows1252, quoted []byte
	for _, b := range []byte(value) {
		latin1 = utf8.AppendRune(latin1, rune(b))
		// HTML defines these character references by Windows-1252.
		windows1252 = append(windows1252, html.UnescapeString("&#"+strconv.Itoa(int(b))+";")...)
		// Python's repr writes an unprintable character as \xNN, which is decoded to one byte.
		if unicode.IsPrint(rune(b)) {
			quoted = utf8.AppendRune(quoted, rune(b))
		} else {
			quoted = append(quoted, b)
		}
	}
	return slices.Compact([]string{value, string(latin1), string(windows1252), string(quoted)})
}

func (m *Mask) add(text, unwrapped []byte) {
	if len(text) > 0 && !slices.ContainsFunc(*m, func(f form) bool { return bytes.Equal(f.text, text) }) {
		*m = append(*m, form{text, unwrapped})
	}
}

func (m *Mask) addSpellings(value string) {
	spellings := []string{value, strings.ReplaceAll(value, " ", "+"), strings.ReplaceAll(value, `\`, `\\`)}
	if len(value) >= minEncodedLength {
		spellings = append(spellings, strings.ToLower(value), strings.ToUpper(value))
	}
	for _, spelling := range spellings {
		m.add([]byte(spelling), nil)
		// A part of the value that looks like an escape is decoded along with the real ones, and
		// a final backslash along with the character after the value.
		for _, layer := range layers([]byte(spelling)) {
			for _, text := range [][]byte{layer.text, bytes.TrimRight(layer.text, `\`)} {
				if len(text) >= minEncodedLength {
					m.add(text, nil)
				}
			}
		}
	}
}

// addBase64 adds a form for each of the three offsets at which a value can start inside longer
// base64 text. The characters at both ends also depend on the neighboring bytes, and are left out.
func (m *Mask) addBase64(value string) {
	for offset := range 3 {
		padded := append(make([]byte, offset), value...)
		from, to := (offset*8+5)/6, len(padded)*8/6
		if to-from < minEncodedLength {
			continue
		}
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := encoding.AppendEncode(nil, padded)[from:to]
			m.add(text, (&view{text: text}).unwrapped().text)
		}
	}
}

// With returns a mask for the secrets of both.
func (m Mask) With(other Mask) Mask {
	both := slices.Concat(m, other)
	slices.SortStableFunc(both, func(a, b form) int { return len(b.text) - len(a.text) })
	return both
}

// Apply masks text in place.
func (m Mask) Apply(text []byte) { m.apply(text) }

// apply masks text in place, and returns its fully decoded view and whether it held a secret.
func (m Mask) apply(text []byte) (_ *view, masked bool) {
	views := layers(text)
	decoded := views[len(views)-1].unwrapped()
	// Nothing is overwritten before the search is over, because matches may overlap.
	var found [][2]int
	search := func(v *view, wanted []byte) {
		for from := 0; len(wanted) > 0; {
			at := bytes.Index(v.text[from:], wanted)
			if at < 0 {
				return
			}
			start, _ := v.origin(from + at)
			from += at + len(wanted)
			_, end := v.origin(from - 1)
			found = append(found, [2]int{start, end})
		}
	}
	for _, f := range m {
		if f.unwrapped == nil {
			for _, v := range views {
				search(v, f.text)
			}
		} else if search(decoded, f.unwrapped); decoded != views[0] {
			// A backslash before the base64 text turns its first character into an escape.
			search(views[0], f.text)
		}
	}
	for _, span := range found {
		for i := span[0]; i < span[1]; i++ {
			if text[i] != '\r' && text[i] != '\n' {
				text[i] = '*'
			}
		}
	}
	return decoded, len(found) > 0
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
