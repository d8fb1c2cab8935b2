package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxFiles is the most descriptors that the kernel passes in one message.
const maxFiles = 253

// Channel is one end of a stream socket, carrying messages with descriptors.
// It blocks in the kernel, which wakes it sooner than Go's poller would.
type Channel struct {
	// sending also keeps Close from freeing the descriptor under a Send.
	sending sync.Mutex
	fd      int
}

// Open returns the channel over one end of a socket pair.
func Open(fd int) *Channel { return &Channel{fd: fd} }

// Close must not be called while a Receive is under way.
func (c *Channel) Close() error {
	c.sending.Lock()
	defer c.sending.Unlock()
	fd := c.fd
	if c.fd = -1; fd < 0 {
		return nil
	}
	return unix.Close(fd)
}

// Message is what a channel carries.
type Message interface{ Launch | Order | Report }

// Frame returns a message with its length in front, as a channel carries it.
func Frame[M Message](message *M) []byte {
	body := Encode(message)
	return append(binary.LittleEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
}

// Reports returns the whole frames at the start of the data.
func Reports(data []byte) (reports []*Report) {
	for len(data) >= 4 && int(binary.LittleEndian.Uint32(data)) <= len(data)-4 {
		end := 4 + binary.LittleEndian.Uint32(data)
		report, err := Decode[Report](data[4:end])
		if err != nil {
			break
		}
		reports, data = append(reports, report), data[end:]
	}
	return reports
}

// Send sends a message, with copies of the descriptors.
func Send[M Message](c *Channel, message *M, fds ...int) error {
	data := Frame(message)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	for len(data) > 0 {
		n, err := unix.SendmsgN(c.fd, data, rights, nil, unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("sendmsg", err)
		}
		data, rights = data[n:], nil
	}
	return nil
}

// Receive waits for a message. The error is [io.EOF] once the other end is gone.
func Receive[M Message](c *Channel) (*M, []int, error) {
	var size [4]byte
	fds, err := c.fill(size[:], make([]byte, unix.CmsgSpace(4*maxFiles)))
	if err != nil {
		return nil, nil, err
	}
	body := make([]byte, binary.LittleEndian.Uint32(size[:]))
	var message *M
	if _, err = c.fill(body, nil); err == nil {
		message, err = Decode[M](body)
	}
	if err != nil {
		for _, fd := range fds {
			unix.Close(fd)
		}
		return nil, nil, err
	}
	return message, fds, nil
}

func (c *Channel) fill(data, control []byte) (fds []int, err error) {
	for len(data) > 0 {
		n, controlSize, flags, _, err := unix.Recvmsg(c.fd, data, control, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.ECONNRESET), err == nil && n == 0:
			return nil, io.EOF
		case err != nil:
			return nil, os.NewSyscallError("recvmsg", err)
		case flags&unix.MSG_CTRUNC != 0:
			return nil, fmt.Errorf("receiving descriptors: %w", unix.EMFILE)
		}
		if messages, err := unix.ParseSocketControlMessage(control[:controlSize]); err == nil && len(messages) > 0 {
			fds, _ = unix.ParseUnixRights(&messages[0])
		}
		data = data[n:]
	}
	return fds, nil
}
