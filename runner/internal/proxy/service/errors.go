package service

import "fmt"

// maxQuoted bounds how much of a peer's text a message quotes.
const maxQuoted = 128

// Refusal is an error that says why the proxy denies something.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse formats a [Refusal].
func Refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// recordedRefusal is a refusal whose denial has already been recorded.
type recordedRefusal struct{ Refusal }

func (e recordedRefusal) Unwrap() error { return e.Refusal }

// ProtocolError reports that a server violated its protocol, or does not support a part
// of it that the proxy needs.
type ProtocolError string

func (e ProtocolError) Error() string { return string(e) }

// TruncatedError reports that a reply ended partway. Nothing may be sent to the client
// afterwards, because the client would parse it as the rest of the reply.
type TruncatedError struct{ Cause error }

func (e TruncatedError) Error() string { return "the server's reply is truncated: " + e.Cause.Error() }
func (e TruncatedError) Unwrap() error { return e.Cause }

// Quote returns a peer's text in a form that is safe in a message: short, printable ASCII.
func Quote[T string | []byte](text T) string {
	if len(text) > maxQuoted {
		return fmt.Sprintf("%+q...", text[:maxQuoted])
	}
	return fmt.Sprintf("%+q", text)
}
