package http

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

const (
	errCompressedSecret = unsearchable("a compressed download contains a secret or the upstream proxy's login, which cannot be masked in it")
	errNoContent        = unsearchable("a compressed download has megabytes without content, and cannot be searched for secrets")
)

// checkedReader returns a compressed body unchanged, each part once its content has been searched.
// It fails before the part that holds a secret.
type checkedReader struct {
	source io.Reader
	// packed reads from source, and copies what it reads to held.
	packed  *bufio.Reader
	content io.Reader
	stream  secrets.Stream
	buffer  []byte
	err     error

	held heldBytes
	// The first clean bytes of held may be returned. The first marked bytes will be clean once
	// sinceMark, the size of the content after them, exceeds the length of any secret.
	clean, marked, sinceMark int
}

// heldBytes is a buffer of bounded size.
type heldBytes struct{ bytes.Buffer }

func (h *heldBytes) Write(p []byte) (int, error) {
	if h.Len() > maxCompressedMessage {
		return 0, errNoContent
	}
	return h.Buffer.Write(p)
}

// newCheckedReader searches the first part of the content. After an error, the reader can still
// be rewound.
func newCheckedReader(source io.Reader, coding string, mask secrets.Mask) (r *checkedReader, err error) {
	r = &checkedReader{source: source, stream: secrets.Stream{Mask: mask}, buffer: make([]byte, netio.BufferSize)}
	// A decompressor takes no more bytes from a bufio.Reader than it needs.
	r.packed = bufio.NewReader(io.TeeReader(source, &r.held))
	if r.content, err = decompressor(r.packed, coding); err != nil {
		return r, err
	}
	if r.err = r.search(); errors.Is(r.err, io.EOF) {
		return r, nil
	}
	return r, r.err
}

// rewound returns the whole body, unchecked. Read must not have been called.
func (r *checkedReader) rewound() io.Reader { return io.MultiReader(&r.held, r.source) }

func (r *checkedReader) Read(p []byte) (int, error) {
	for r.clean == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.err = r.search()
	}
	n := copy(p, r.held.Next(min(len(p), r.clean)))
	r.clean, r.marked = r.clean-n, r.marked-n
	return n, nil
}

// search decompresses and searches the next part.
func (r *checkedReader) search() error {
	n, err := r.content.Read(r.buffer)
	last := errors.Is(err, io.EOF)
	if err != nil && !last {
		return err
	}
	if r.stream.Next(r.buffer[:n], last); r.stream.Found() {
		return errCompressedSecret
	}
	consumed := r.held.Len() - r.packed.Buffered()
	if r.sinceMark += n; !r.stream.Holding() {
		r.clean, r.marked, r.sinceMark = consumed, consumed, 0
	} else if r.sinceMark >= r.stream.Mask.Reach() {
		r.clean, r.marked, r.sinceMark = r.marked, consumed, 0
	}
	return err
}
