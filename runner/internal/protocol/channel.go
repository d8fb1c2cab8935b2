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
type Message interface {
	Launch | Order | Report | SurveyRequest | Survey
}

// envelope is a message as it travels: with the names of its descriptors, in their order.
type envelope[M Message] struct {
	Names   []DescriptorName
	Message *M
}

// Send sends a message, with copies of the descriptors.
func Send[M Message](c *Channel, message *M, descriptors ...Descriptor) error {
	sent := envelope[M]{Message: message}
	var fds []int
	for _, d := range descriptors {
		sent.Names, fds = append(sent.Names, d.Name), append(fds, d.FD)
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	room := 0
	if launch, ok := any(message).(*Launch); ok {
		room = launch.roughSize()
	}
	data := frame(&sent, room)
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
func Receive[M Message](c *Channel) (*M, Descriptors, error) {
	var size [4]byte
	fds, err := c.readFull(size[:], make([]byte, unix.CmsgSpace(4*maxFiles)))
	if err != nil {
		return nil, nil, err
	}
	body := make([]byte, binary.LittleEndian.Uint32(size[:]))
	var received *envelope[M]
	if _, err = c.readFull(body, nil); err == nil {
		received, err = Decode[envelope[M]](body)
	}
	if err == nil && (received.Message == nil || len(received.Names) != len(fds)) {
		err = errMalformed
	}
	if err != nil {
		closeAll(fds)
		return nil, nil, err
	}
	descriptors := make(Descriptors, len(fds))
	for i, fd := range fds {
		descriptors[i] = Descriptor{received.Names[i], fd}
	}
	return received.Message, descriptors, nil
}

func (c *Channel) readFull(data, control []byte) (fds []int, err error) {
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
