package postgres

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
)

// maxMessage bounds each message that the proxy reads, with its length field.
const maxMessage = 64 << 10

// The SQLSTATE codes of the proxy's own errors.
const (
	insufficientPrivilege = "42501"
	connectionFailure     = "08006"
)

// The size of a message's header: its length, after a type byte unless it is a client's first.
const (
	startupHeader = 4
	typedHeader   = 1 + 4
)

// readFrame reads exactly one message, with its header, and returns malformed if its length
// is out of bounds. pgproto3's own readers are not used on a socket, because they read ahead:
// the bytes after the last message must stay there for the TLS handshake or the relay.
func readFrame(from io.Reader, headerSize int, malformed error) ([]byte, error) {
	frame := make([]byte, headerSize)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(frame[headerSize-4:])
	if size < 4 || size > maxMessage {
		return nil, malformed
	}
	frame = slices.Grow(frame, int(size)-4)[:headerSize+int(size)-4]
	_, err := io.ReadFull(from, frame[headerSize:])
	return frame, err
}

func send(to io.Writer, message pgproto3.Message) error {
	frame, err := message.Encode(nil)
	if err == nil {
		_, err = to.Write(frame)
	}
	return err
}

// encode concatenates messages that the proxy composed for a client.
func encode(messages ...pgproto3.BackendMessage) (frames []byte) {
	for _, message := range messages {
		frames, _ = message.Encode(frames) // fails only beyond 1 GiB
	}
	return frames
}

// fatal returns the message that ends a session with an error.
func fatal(code, text string) *pgproto3.ErrorResponse {
	return &pgproto3.ErrorResponse{Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: code, Message: text}
}

// serverError is an ErrorResponse from the server.
type serverError struct{ code, message string }

func (e serverError) Error() string { return "the server answered: " + e.message }

func newServerError(response *pgproto3.ErrorResponse) serverError {
	if len(response.Code) != len(connectionFailure) {
		return serverError{connectionFailure, response.Message}
	}
	return serverError{response.Code, response.Message}
}
