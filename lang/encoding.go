package lang

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf16"
)

// toUTF8 undoes what editors do to a file: a byte order mark, UTF-16, and CRLF.
func toUTF8(text []byte) ([]byte, error) {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(text, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(text, []byte("\x00\x00\xfe\xff")):
		return nil, errors.New("the file is UTF-32; save it as UTF-8")
	case bytes.HasPrefix(text, []byte("\xff\xfe")):
		order = binary.LittleEndian
	case bytes.HasPrefix(text, []byte("\xfe\xff")):
		order = binary.BigEndian
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("the file holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
	}
	if order != nil {
		if len(text)%2 != 0 {
			return nil, errors.New("the file is UTF-16 that ends in mid-character; save it as UTF-8")
		}
		units := make([]uint16, len(text)/2)
		for i := range units {
			units[i] = order.Uint16(text[2*i:])
		}
		text = []byte(string(utf16.Decode(units)))
	}
	text = bytes.TrimLeft(text, "\ufeff")
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		// An editor shows a lone CR as the end of a comment, so it must be one.
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text, nil
}
