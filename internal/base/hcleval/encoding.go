package hcleval

import (
	"bytes"
	"errors"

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
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file contains NUL bytes, so it is binary, UTF-32, or UTF-16 without a byte order mark; save it as UTF-8")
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
