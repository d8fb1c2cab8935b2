// Package service holds what the proxy's postgres, redis and nats protocols share:
// logins, refusals, and the means to answer a pipelined client in order.
package service

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// longestQuoted bounds a peer's text in a message.
const longestQuoted = 128

// Refusal is an error that says why the proxy does not let something pass.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse formats a [Refusal].
func Refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Fault is an error that says how a server left its protocol.
type Fault string

func (f Fault) Error() string { return string(f) }

// CutError says that a reply ended half way. Nothing may be sent to the client after
// it, since that would read as the rest.
type CutError struct{ Cause error }

func (e CutError) Error() string { return "the server's reply broke off: " + e.Cause.Error() }
func (e CutError) Unwrap() error { return e.Cause }

// Quote makes a peer's text fit for a message: short, and printable ASCII.
func Quote[T string | []byte](text T) string {
	if len(text) > longestQuoted {
		return fmt.Sprintf("%+q...", text[:longestQuoted])
	}
	return fmt.Sprintf("%+q", text)
}

// Pipe is one direction of a conversation. What is written to it leaves before any
// read that could wait, so a pipeline travels in few packets and nothing is held back.
type Pipe struct {
	In  *bufio.Reader
	Out *bufio.Writer
}

// NewPipe makes a pipe whose lines have at most the given length.
func NewPipe(from io.Reader, to io.Writer, longestLine int) Pipe {
	out := bufio.NewWriterSize(to, 32<<10)
	return Pipe{In: bufio.NewReaderSize(flushing{from, out}, longestLine), Out: out}
}

type flushing struct {
	from io.Reader
	out  *bufio.Writer
}

func (f flushing) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.from.Read(p)
}

// Errors of framing.
var (
	ErrLongLine = errors.New("a line is too long")
	ErrNoCRLF   = errors.New("data is longer than its stated size")
)

// Line reads a line without its ending. It is valid until the next read.
func (p Pipe) Line() ([]byte, error) {
	line, err := p.In.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, ErrLongLine
	} else if err != nil {
		return nil, err
	}
	if line = line[:len(line)-1]; len(line) > 0 && line[len(line)-1] == '\r' {
		line = line[:len(line)-1]
	}
	return line, nil
}

// Put writes the parts of a line, and its ending. A failure shows at the next read.
func (p Pipe) Put(parts ...[]byte) {
	for _, part := range parts {
		_, _ = p.Out.Write(part)
	}
	_, _ = p.Out.WriteString("\r\n")
}

// Data reads size bytes and the CRLF after them, and passes them on if keep is set.
func (p Pipe) Data(size int, keep bool) error {
	for size > 0 {
		if _, err := p.In.Peek(1); err != nil {
			return err
		}
		piece, _ := p.In.Peek(min(size, p.In.Buffered())) // these bytes are buffered
		if keep {
			_, _ = p.Out.Write(piece) // a failure shows at the next read
		}
		size -= len(piece)
		_, _ = p.In.Discard(len(piece))
	}
	if end, err := p.In.Peek(2); err != nil {
		return err
	} else if string(end) != "\r\n" {
		return ErrNoCRLF
	}
	if _, _ = p.In.Discard(2); keep {
		p.Put()
	}
	return nil
}

// Size reads a number that has only digits, and fits 31 bits.
func Size(digits []byte) (int, bool) {
	var size int64
	for _, digit := range digits {
		if size = size*10 + int64(digit-'0'); digit < '0' || digit > '9' || size >= 1<<31 {
			return 0, false
		}
	}
	return int(size), len(digits) > 0
}
