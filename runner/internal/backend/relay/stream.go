package relay

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The numbers of a command's streams.
const (
	stdin = iota
	stdout
	stderr
)

// maxFlushed is the most that a pipe holds. It ends the flush of a stream that a background process keeps filling.
const maxFlushed = 1 << 20

// chunk is a message about a stream. The sender of Data sends no more until the other end answers Taken, which it does
// once it has written the data. A reader that stops therefore holds up only its own stream.
type chunk struct {
	Stream int
	Data   []byte
	Taken  bool
	// Closed is the end of the data, or from the other end a broken pipe.
	Closed bool
}

// stream is one end of a stream, which it either reads from its file or writes to it.
type stream struct {
	link    *link
	process protocol.ProcessID
	number  int
	file    *os.File
	reads   bool

	// arrived has the data to write, or in a stream that reads, an empty answer.
	arrived chan []byte
	closing sync.Once
	closed  chan struct{}
	flushed chan struct{}
}

// streams has nil for a stream that the command lacks, or that is the same as another.
type streams [3]*stream

// add takes over a descriptor.
func (all *streams) add(l *link, process protocol.ProcessID, number, fd int, reads bool) {
	_ = unix.SetNonblock(fd, true) // It fails only for a bad descriptor, and so does the first use of that.
	all[number] = &stream{
		link: l, process: process, number: number, file: os.NewFile(uintptr(fd), "stream"), reads: reads,
		arrived: make(chan []byte, 1), closed: make(chan struct{}), flushed: make(chan struct{}),
	}
}

// addTerminal adds copies of a descriptor that is both input and output. reads is the stream that this end reads.
func (all *streams) addTerminal(l *link, process protocol.ProcessID, fd, reads int) error {
	for _, number := range []int{stdin, stdout} {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("dup", err)
		}
		all.add(l, process, number, own, number == reads)
	}
	return nil
}

func (all *streams) each(do func(*stream)) {
	for _, s := range all {
		if s != nil {
			do(s)
		}
	}
}

// deliver does not block.
func (all *streams) deliver(c *chunk) error {
	if c.Stream < 0 || c.Stream >= len(all) || all[c.Stream] == nil {
		return errProtocol
	}
	s := all[c.Stream]
	if c.Closed {
		s.close()
		return nil
	} else if c.Taken != s.reads {
		return errProtocol
	}
	select {
	case s.arrived <- c.Data:
		return nil
	default:
		return errProtocol
	}
}

func (s *stream) close() {
	s.closing.Do(func() {
		close(s.closed)
		s.file.Close()
	})
}

func (s *stream) send(c chunk) {
	c.Stream = s.number
	s.link.send(&message{Process: s.process, Chunk: &c})
}

// start copies in the background, until either end closes the stream.
func (s *stream) start() {
	go func() {
		if s.reads {
			s.read()
		} else {
			s.write()
		}
		select {
		case <-s.closed:
		default:
			s.close()
			s.send(chunk{Closed: true})
		}
	}()
}

func (s *stream) await() (data []byte, open bool) {
	select {
	case data = <-s.arrived:
		return data, true
	case <-s.closed:
		return nil, false
	}
}

func (s *stream) write() {
	for data, open := s.await(); open; data, open = s.await() {
		if _, err := s.file.Write(data); err != nil {
			return
		}
		s.send(chunk{Taken: true})
	}
}

func (s *stream) read() {
	// Most streams carry little, so the buffer grows only when it has been filled.
	for buffer := make([]byte, 1<<10); ; {
		switch n, err := s.file.Read(buffer); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			_ = s.file.SetReadDeadline(time.Time{}) // It fails only if the file is closed, and so does the next read.
			s.forwardBuffered()
			close(s.flushed)
		case err != nil || !s.forward(buffer[:n]):
			return
		case n == len(buffer) && n < chunkSize:
			buffer = make([]byte, chunkSize)
		}
	}
}

func (s *stream) forward(data []byte) (open bool) {
	s.send(chunk{Data: data})
	_, open = s.await()
	return open
}

func (s *stream) forwardBuffered() {
	raw, err := s.file.SyscallConn()
	buffer := make([]byte, chunkSize)
	for total := 0; err == nil && total <= maxFlushed; {
		n := 0
		if err = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buffer) }); n <= 0 || !s.forward(buffer[:n]) {
			return
		}
		total += n
	}
}

// flush returns once the other end has written what the file holds now. It may be called only once.
func (s *stream) flush() {
	if !s.reads || s.file.SetReadDeadline(time.Unix(0, 1)) != nil {
		return
	}
	select {
	case <-s.flushed:
	case <-s.closed:
	}
}
