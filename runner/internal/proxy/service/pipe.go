package service

import (
	"bufio"
	"errors"
	"io"
)

// Pipe is one direction of a connection. Its output is flushed before any read that could
// block, so that a pipeline is sent in few packets and nothing is delayed.
type Pipe struct {
	In  *bufio.Reader
	Out *bufio.Writer
}

// NewPipe returns a pipe that reads lines of up to maxLine bytes.
func NewPipe(from io.Reader, to io.Writer, maxLine int) Pipe {
	out := bufio.NewWriterSize(to, 32<<10)
	return Pipe{In: bufio.NewReaderSize(flushingReader{from, out}, maxLine), Out: out}
}

type flushingReader struct {
	from io.Reader
	out  *bufio.Writer
}

func (f flushingReader) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.from.Read(p)
}

// These errors report invalid framing.
var (
	ErrLongLine = errors.New("a line is too long")
	ErrNoCRLF   = errors.New("data is longer than its stated size")
)

// ReadLine reads a line without its line ending. The result is valid until the next read.
func (p Pipe) ReadLine() ([]byte, error) {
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

// WriteLine writes the parts of a line and a CRLF. The next read reports a failed write.
func (p Pipe) WriteLine(parts ...[]byte) {
	for _, part := range parts {
		_, _ = p.Out.Write(part)
	}
	_, _ = p.Out.WriteString("\r\n")
}

// CopyData reads size bytes and the CRLF after them, and writes them if keep is set.
func (p Pipe) CopyData(size int, keep bool) error {
	for size > 0 {
		if _, err := p.In.Peek(1); err != nil {
			return err
		}
		piece, _ := p.In.Peek(min(size, p.In.Buffered())) // these bytes are buffered
		if keep {
			_, _ = p.Out.Write(piece) // the next read reports a failure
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
		p.WriteLine()
	}
	return nil
}

// ParseSize parses a number that has only digits and fits in 31 bits.
func ParseSize(digits []byte) (int, bool) {
	var size int64
	for _, digit := range digits {
		if size = size*10 + int64(digit-'0'); digit < '0' || digit > '9' || size >= 1<<31 {
			return 0, false
		}
	}
	return int(size), len(digits) > 0
}
