package connect

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"
)

// MaxMessage is the size of the largest request message, in bytes.
const MaxMessage = 2 << 20

// StreamType is the content type of a streaming call.
const StreamType = "application/connect+json"

// An envelope is one byte of flags, a big-endian length of four bytes, and the message.
const (
	prefixSize    = 5
	endStreamFlag = 2
)

func errTooLarge() error {
	return Errorf(InvalidArgument, "a message may have at most %d MiB; send less at a time", MaxMessage>>20).WithStatus(http.StatusRequestEntityTooLarge)
}

// Decode reads a body that is one JSON message. An empty body is an empty message.
func Decode(body io.Reader, message any) error {
	text, err := io.ReadAll(io.LimitReader(body, MaxMessage+1))
	if len(text) > MaxMessage {
		return errTooLarge()
	} else if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, message)
	}
	if err != nil {
		return Errorf(InvalidArgument, "cannot read the request as JSON: %v", err)
	}
	return nil
}

// DecodeEnvelope reads the body of a streaming call, which is one message in an envelope.
func DecodeEnvelope(body io.Reader, message any) error {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(body, prefix[:]); err != nil {
		return Errorf(InvalidArgument, "the request has no complete envelope")
	}
	size := int64(binary.BigEndian.Uint32(prefix[1:]))
	if prefix[0] != 0 {
		return Errorf(Unimplemented, "an envelope with flags %#x is not supported; send the message without compression", prefix[0])
	} else if size > MaxMessage {
		return errTooLarge()
	}
	// One byte more shows whether the body ends with the message.
	rest := &io.LimitedReader{R: body, N: size + 1}
	if err := Decode(rest, message); err != nil {
		return err
	} else if rest.N != 1 {
		return Errorf(InvalidArgument, "the message does not have the length that its envelope states")
	}
	return nil
}

// Envelope encodes one message of a stream. It must be a value that JSON can represent.
func Envelope(message any) []byte { return envelope(0, message) }

// EndOfStream encodes the last envelope of a stream, with the call's error if there is one.
func EndOfStream(err error) []byte {
	var end struct {
		Error *Error `json:"error,omitempty"`
	}
	if err != nil {
		end.Error = ErrorOf(err)
	}
	return envelope(endStreamFlag, end)
}

func envelope(flags byte, message any) []byte {
	text, err := json.Marshal(message)
	if err != nil {
		return EndOfStream(err)
	}
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text))), text...)
}

// Timeout returns a call's timeout, or zero if it has none.
func Timeout(header http.Header) (time.Duration, error) {
	text := header.Get("Connect-Timeout-Ms")
	if text == "" {
		return 0, nil
	}
	milliseconds, err := strconv.ParseUint(text, 10, 64)
	if err != nil || len(text) > 10 {
		return 0, Errorf(InvalidArgument, "Connect-Timeout-Ms must be a number of at most 10 digits")
	}
	return time.Duration(milliseconds) * time.Millisecond, nil
}
