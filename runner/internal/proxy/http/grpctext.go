package http

import (
	"bufio"
	"encoding/base64"
	"io"
)

// base64Reader decodes the text format of gRPC-Web. A server pads the text wherever it flushes,
// which [base64.NewDecoder] rejects.
type base64Reader struct {
	from    *bufio.Reader
	group   [3]byte
	decoded []byte
}

func (r *base64Reader) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if len(r.decoded) == 0 {
			if n > 0 && r.from.Buffered() < 4 {
				break
			} else if err := r.decodeGroup(); err != nil {
				return n, err
			}
		}
		copied := copy(p[n:], r.decoded)
		n, r.decoded = n+copied, r.decoded[copied:]
	}
	return n, nil
}

func (r *base64Reader) decodeGroup() error {
	text := make([]byte, 0, 4)
	for len(text) < cap(text) {
		switch b, err := r.from.ReadByte(); {
		case err != nil && len(text) > 0:
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case b != '\r' && b != '\n':
			text = append(text, b)
		}
	}
	size, err := base64.StdEncoding.Decode(r.group[:], text)
	if err != nil {
		return errNotGRPC
	}
	r.decoded = r.group[:size]
	return nil
}

// base64Encoder encodes one message that arrives in pieces, and pads only its end.
type base64Encoder struct {
	// left counts the bytes to come, and waiting holds those that do not fill a group yet.
	left    int64
	waiting []byte
}

func (e *base64Encoder) encode(piece []byte) []byte {
	e.waiting, e.left = append(e.waiting, piece...), e.left-int64(len(piece))
	size := len(e.waiting)
	if e.left > 0 {
		size -= size % 3
	}
	text := base64.StdEncoding.AppendEncode(nil, e.waiting[:size])
	e.waiting = append(e.waiting[:0], e.waiting[size:]...)
	return text
}
