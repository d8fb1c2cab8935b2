// Package relay runs a session's commands behind an engine that passes on no descriptors. A [Guest] runs them there.
// A [Host] in init exchanges orders, reports and streams with it over one byte stream.
//
// The host does not trust the guest. It holds at most one chunk for each stream, and only for a command that the
// supervisor has ordered. A guest that breaks a rule ends the session.
package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	// chunkSize limits the data of one message.
	chunkSize = 64 << 10
	// maxFromGuest limits a message of the guest's, and maxFromHost one of the host's, which can hold a command line.
	maxFromGuest, maxFromHost = chunkSize + 1<<10, 1<<32 - 1
)

var errProtocol = errors.New("it sent a message that is malformed or out of turn")

// message is what travels in either direction. Both ends are the same binary, so it carries no version.
type message struct {
	// Process is zero in a message about the session.
	Process protocol.ProcessID

	// Only the host sends an order. One that starts a command says whether its standard error is another of its streams.
	Order    *protocol.Order
	StderrIs int

	// Chunk is about one of the command's streams.
	Chunk *chunk

	// The rest comes from the guest, and means what it does in a [protocol.Report].
	Started bool
	Failed  *protocol.Failure
	Ended   *protocol.Ended
	Gone    bool
	// Lookup is the name in a DNS query, and Address says that an address outside was tried.
	Lookup  *policy.Host
	Address bool
}

// link is one end of the byte stream. Only one goroutine may receive.
type link struct {
	from  *bufio.Reader
	limit uint32

	sending sync.Mutex
	to      io.Writer
}

func newLink(from io.Reader, to io.Writer, limit uint32) *link {
	return &link{from: bufio.NewReader(from), to: to, limit: limit}
}

// send ignores errors, because the receiver notices that the other end is gone.
func (l *link) send(m *message) {
	frame := protocol.Frame(m)
	l.sending.Lock()
	defer l.sending.Unlock()
	_, _ = l.to.Write(frame)
}

func (l *link) receive() (*message, error) {
	var size uint32
	if err := binary.Read(l.from, binary.LittleEndian, &size); err != nil {
		return nil, err
	} else if size > l.limit {
		return nil, errProtocol
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(l.from, body); err != nil {
		return nil, err
	}
	m, err := protocol.Decode[message](body)
	if err != nil {
		return nil, errProtocol
	}
	return m, nil
}
