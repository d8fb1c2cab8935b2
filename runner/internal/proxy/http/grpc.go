package http

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// gRPC, gRPC-Web and Connect send each message after a byte of flags and four bytes of length.
const (
	envelopeSize   = 5
	flagCompressed = 0x01
	// knownFlags adds the flags of Connect's and gRPC-Web's final message.
	knownFlags = flagCompressed | 0x02 | 0x80

	// A compressed message is held in memory, and what it expands to is not.
	maxCompressedMessage = 16 << 20
	maxExpandedMessage   = 256 << 20
)

// unsearchable is the error for a response in which secrets cannot be masked. It never quotes
// the server.
type unsearchable string

func (u unsearchable) Error() string { return string(u) }

const errNotGRPC = unsearchable("the server's response is not valid gRPC")

const errLargeMessage = unsearchable("a compressed gRPC message is too large to be searched for secrets; turn the client's compression off")

// messageFormat describes a response that is a stream of messages.
type messageFormat struct {
	// coding is the messages' compression.
	coding string
	// base64 is set for the text format of gRPC-Web.
	base64 bool
}

// messageFormatOf returns nil for any other response.
func messageFormatOf(response *http.Response) *messageFormat {
	kind, _, _ := strings.Cut(strings.ToLower(response.Header.Get("Content-Type")), ";")
	kind, _, _ = strings.Cut(strings.TrimSpace(kind), "+")
	text := kind == "application/grpc-web-text"
	if response.StatusCode != http.StatusOK || !text && kind != "application/grpc" && kind != "application/grpc-web" && kind != "application/connect" {
		return nil
	}
	return &messageFormat{strings.ToLower(cmp.Or(response.Header.Get("Grpc-Encoding"), response.Header.Get("Connect-Content-Encoding"))), text}
}

// copyMessages forwards each message uncompressed, and holds nothing back at its end. A server
// may compress like the request, whatever it is told that the client accepts.
func (b *responseBody) copyMessages(from io.Reader, format *messageFormat) error {
	if format.base64 {
		from = &base64Reader{from: bufio.NewReader(from)}
	}
	for {
		var envelope [envelopeSize]byte
		if _, err := io.ReadFull(from, envelope[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if envelope[0]&^knownFlags != 0 {
			return errNotGRPC
		}
		message, size := from, int64(binary.BigEndian.Uint32(envelope[1:]))
		if envelope[0]&flagCompressed != 0 {
			var err error
			if message, size, err = expandMessage(from, size, format.coding); err != nil {
				return err
			}
			envelope[0] &^= flagCompressed
			binary.BigEndian.PutUint32(envelope[1:], uint32(size))
		}
		if format.base64 {
			b.encodeNext(envelopeSize + size)
		}
		if !b.deliver(envelope[:], size == 0) {
			return netio.ErrReceiverGone
		}
		rest := &io.LimitedReader{R: message, N: size}
		if err := b.copy(rest, true); err != nil {
			return err
		} else if rest.N > 0 {
			return io.ErrUnexpectedEOF
		}
	}
}

// expandMessage reads a compressed message, and returns its content and the size of that.
func expandMessage(from io.Reader, size int64, coding string) (content io.Reader, expanded int64, err error) {
	if size > maxCompressedMessage {
		return nil, 0, errLargeMessage
	}
	var packed bytes.Buffer
	if _, err := io.CopyN(&packed, from, size); err != nil {
		return nil, 0, err
	}
	// The first pass finds the size, which precedes the content.
	if content, err = decompressor(bytes.NewReader(packed.Bytes()), coding); err == nil {
		expanded, err = io.Copy(io.Discard, io.LimitReader(content, maxExpandedMessage+1))
	}
	switch {
	case err != nil:
		return nil, 0, err
	case expanded > maxExpandedMessage:
		return nil, 0, errLargeMessage
	}
	content, err = decompressor(&packed, coding)
	return content, expanded, err
}
