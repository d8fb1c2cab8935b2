package hcleval

import (
	"bytes"
	"errors"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 returns text as UTF-8 with LF line endings and no byte order mark.
func ToUTF8(text []byte) ([]byte, error) {
	// With Nop, invalid UTF-8 is kept and reported later. A UTF-8 decoder would replace
	// it with U+FFFD, and a deny entry would then match nothing.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	if err := checkIsText(text); err != nil {
		return nil, err
	}
	// Some tools add a mark to a file that already has one.
	text = bytes.TrimLeft(text, "\ufeff")
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		// An editor shows a lone CR as the end of a comment, so the parser must too.
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text, nil
}

// checkIsText chooses the advice for a file that cannot be UTF-8 text.
func checkIsText(text []byte) error {
	zeros := bytes.Count(text, []byte{0})
	isControl := func(c byte) bool { return c < '\t' || '\r' < c && c < ' ' }
	switch {
	case zeros == 0 && (utf8.Valid(text) || !slices.ContainsFunc(text, isControl)):
		return nil
	// In those encodings every ASCII character has a zero byte, but no more than three.
	case zeros > 0 && zeros >= len(text)/4 && !bytes.Contains(text, make([]byte, 4)):
		return errors.New("the file is UTF-32, or UTF-16 without a byte order mark; save it as UTF-8")
	}
	return errors.New("the file is not text, since it has NUL or control bytes; if it is an archive, extract it and name what it contains")
}

const notUTF8 = "the file is not UTF-8, but perhaps Windows-1252 or Latin-1; save it as UTF-8"

// invalidUTF8 returns the offset of the first byte that is not UTF-8, or -1.
func invalidUTF8(text []byte) int {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return i
		}
		i += size
	}
	return -1
}
