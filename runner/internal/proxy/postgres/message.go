// Package postgres speaks the opening of PostgreSQL's protocol, to a client and to a
// server: the startup message, the login, and the check that a role cannot write.
// It never reads past a message, so the proxy can relay the sockets afterwards.
package postgres

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// largestMessage bounds each message of the opening.
const largestMessage = 64 << 10

const errGarbled = service.Fault("the server does not speak postgres")

// The kinds of message.
const (
	authentication  = 'R'
	backendKey      = 'K'
	commandComplete = 'C'
	dataRow         = 'D'
	errorResponse   = 'E'
	negotiation     = 'v'
	notice          = 'N'
	parameterStatus = 'S'
	password        = 'p'
	query           = 'Q'
	ready           = 'Z'
	rowDescription  = 'T'
)

type message struct {
	kind byte
	body []byte
}

func (m message) encode() []byte { return append([]byte{m.kind}, sized(m.body)...) }

func (m message) send(to io.Writer) error {
	_, err := to.Write(m.encode())
	return err
}

func number(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func sized(body []byte) []byte { return append(number(uint32(4+len(body))), body...) }

func text(s string) []byte { return append([]byte(s), 0) }

// readSized reads a body after its size, and returns garbled if that is out of bounds.
func readSized(from io.Reader, garbled error) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size < 4 || size > largestMessage {
		return nil, garbled
	}
	body := make([]byte, size-4)
	_, err := io.ReadFull(from, body)
	return body, err
}

func readMessage(from io.Reader, garbled error) (m message, err error) {
	var kind [1]byte
	if _, err = io.ReadFull(from, kind[:]); err == nil {
		m.kind = kind[0]
		m.body, err = readSized(from, garbled)
	}
	return m, err
}

// State is an SQLSTATE, by which clients tell errors apart.
type State string

// The states of the proxy's own errors.
const (
	InsufficientPrivilege State = "42501"
	ConnectionFailure     State = "08006"
)

// ServerError is a server's own refusal.
type ServerError struct {
	State   State
	Message string
}

func (e *ServerError) Error() string { return "the server answered: " + e.Message }

func serverError(body []byte) error {
	e := &ServerError{State: ConnectionFailure}
	for field := range bytes.SplitSeq(body, []byte{0}) {
		if value, ok := bytes.CutPrefix(field, []byte("M")); ok {
			e.Message = string(value)
		} else if value, ok := bytes.CutPrefix(field, []byte("C")); ok && len(value) == len(e.State) {
			e.State = State(value)
		}
	}
	return e
}

// Fatal returns the message that ends a session with an error.
func Fatal(state State, reason string) []byte {
	return message{errorResponse, fmt.Appendf(nil, "SFATAL\x00VFATAL\x00C%s\x00M%s\x00\x00", state, reason)}.encode()
}
