package secrets

import (
	"bytes"
	"encoding/hex"
	"html"
	"slices"
	"sort"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxLayers is how many escapes may be nested, as in a URL in HTML in JSON. What looks
	// like an escape in the secret itself counts too.
	maxLayers = 6
	// maxReference is the length of the longest HTML character reference that is decoded.
	maxReference = 20
)

// view is a text with some layers of encoding removed. It maps its offsets back to the
// original's, so that a secret can be found in the view and overwritten in the original.
type view struct {
	text []byte
	// source is the view that this one was decoded from, or nil for the original.
	source *view
	edits  []edit
}

// edit says that the source's bytes from sourceStart to sourceEnd became those from start to end.
type edit struct{ start, end, sourceStart, sourceEnd int }

// decoder appends what the sequence at the start of text stands for, and returns its length
// in text, which is zero if there is no such sequence.
type decoder func(out, text []byte) (_ []byte, size int)

// decode returns the view with every sequence replaced that starts with one of some bytes, or
// v itself if there is none.
func (v *view) decode(starts string, decode decoder) *view {
	next, copied := &view{source: v}, 0
	var scratch [2 * utf8.UTFMax]byte
	finder := newByteFinder(v.text, starts)
	for at := finder.next(0); at < len(v.text); at = finder.next(max(at+1, copied)) {
		decoded, size := decode(scratch[:0], v.text[at:])
		if size == 0 {
			continue
		}
		if next.text == nil {
			next.text, next.edits = make([]byte, 0, len(v.text)), make([]edit, 0, bytes.Count(v.text, v.text[at:at+1]))
		}
		next.text = append(append(next.text, v.text[copied:at]...), decoded...)
		next.edits = append(next.edits, edit{len(next.text) - len(decoded), len(next.text), at, at + size})
		copied = at + size
	}
	if next.edits == nil {
		return v
	}
	next.text = append(next.text, v.text[copied:]...)
	return next
}

// byteFinder finds the bytes of a small set in a text, several times faster than [bytes.IndexAny].
type byteFinder struct {
	text []byte
	set  string
	// found holds the latest offset of each byte of the set.
	found []int
}

func newByteFinder(text []byte, set string) *byteFinder {
	return &byteFinder{text, set, slices.Repeat([]int{-1}, len(set))}
}

// next returns the first offset from a given one on, or the text's length. from must not decrease.
func (f *byteFinder) next(from int) int {
	for i, at := range f.found {
		if at < from {
			f.found[i] = len(f.text)
			if distance := bytes.IndexByte(f.text[from:], f.set[i]); distance >= 0 {
				f.found[i] = from + distance
			}
		}
	}
	return slices.Min(f.found)
}

// origin returns the bytes of the original that the byte at an offset came from.
func (v *view) origin(at int) (start, end int) {
	if v.source == nil {
		return at, at + 1
	}
	first, last := at, at
	if i := sort.Search(len(v.edits), func(i int) bool { return v.edits[i].start > at }) - 1; i >= 0 {
		if e := v.edits[i]; at < e.end {
			first, last = e.sourceStart, e.sourceEnd-1
		} else {
			first = e.sourceEnd + at - e.end
			last = first
		}
	}
	start, end = v.source.origin(first)
	if last != first {
		_, end = v.source.origin(last)
	}
	return start, end
}

const escapeStarts = `%\&`

// layers returns text itself, and then text with one more layer of escapes removed each time.
func layers(text []byte) []*view {
	all := []*view{{text: text}}
	for len(all) <= maxLayers {
		last := all[len(all)-1]
		next := last.decode(escapeStarts, unescape)
		if next == last {
			break
		}
		all = append(all, next)
	}
	return all
}

// unwrapped returns the view without what may interrupt wrapped base64: line breaks, indentation,
// and the space that is left of both in an unfolded header. A query writes a space as a plus
// sign, so base64's own plus signs are dropped too.
func (v *view) unwrapped() *view {
	return v.decode("\r\n +", func(out, text []byte) ([]byte, int) {
		if text[0] == ' ' && !endsInBase64(v.text[:len(v.text)-len(text)]) {
			return out, 0
		}
		return out, len(text) - len(bytes.TrimLeft(text, "\r\n\t +"))
	})
}

// unescape is the [decoder] for the escapes of URLs, JSON and HTML.
func unescape(out, text []byte) ([]byte, int) {
	switch text[0] {
	case '%':
		if b, ok := hexAt(text, 1, 1); ok {
			return append(out, byte(b)), 3
		}
		return out, 0
	case '&':
		return unescapeHTML(out, text)
	}
	return unescapeJSON(out, text)
}

// unescapeJSON also decodes \' and \xNN, which JavaScript and Python write.
func unescapeJSON(out, text []byte) ([]byte, int) {
	if len(text) < 2 {
		return out, 0
	}
	if i := strings.IndexByte(`"'/\nrt`, text[1]); i >= 0 {
		return append(out, "\"'/\\\n\r\t"[i]), 2
	}
	if b, ok := hexAt(text, 2, 1); ok && text[1] == 'x' {
		return append(out, byte(b)), 4
	}
	r, ok := hexAt(text, 2, 2)
	if !ok || text[1] != 'u' {
		return out, 0
	}
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, r), 6
	}
	if low, ok := hexAt(text, 8, 2); ok && text[6] == '\\' && text[7] == 'u' {
		return utf8.AppendRune(out, utf16.DecodeRune(r, low)), 12
	}
	return out, 0
}

func unescapeHTML(out, text []byte) ([]byte, int) {
	size := 1
	for size < min(len(text), maxReference) && (isAlphanumeric(text[size]) || size == 1 && text[size] == '#') {
		size++
	}
	if size == len(text) || text[size] != ';' {
		return out, 0
	}
	// Anything longer than one character is not a whole reference.
	decoded := html.UnescapeString(string(text[:size+1]))
	if utf8.RuneCountInString(decoded) != 1 {
		return out, 0
	}
	return append(out, decoded...), size + 1
}

// hexAt parses a number of one or two bytes, written in hexadecimal at an offset.
func hexAt(text []byte, at, size int) (value rune, ok bool) {
	var number [2]byte
	if len(text) < at+2*size {
		return 0, false
	}
	_, err := hex.Decode(number[2-size:], text[at:at+2*size])
	return rune(number[0])<<8 | rune(number[1]), err == nil
}

func isAlphanumeric(b byte) bool { return '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' }
