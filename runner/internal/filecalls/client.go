// Package filecalls reads and changes a sandbox's files through a delegate: a process that is confined as a
// command is, and makes the system calls that it is sent. The kernel and the write broker therefore decide
// each access as they would a command's, and no path leads out of the sandbox.
package filecalls

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

// ErrLost is wrapped by the error of a call whose delegate has ended.
var ErrLost = errors.New("the process that makes the file call has ended")

// Client talks to one delegate. It is not safe for concurrent use.
type Client struct {
	requests io.Writer
	replies  *bufio.Reader
	buffer   []byte
}

// New returns the client of a delegate with these streams.
func New(requests io.Writer, replies io.Reader) *Client {
	return &Client{requests: requests, replies: bufio.NewReader(replies)}
}

// argument is a number, a text or a [buffer].
type argument struct {
	number  int
	data    []byte
	pointer bool
}

func number(n int) argument { return argument{number: n} }

func text(s string) argument { return argument{data: append([]byte(s), 0), pointer: true} }

func data(b []byte) argument { return argument{data: b, pointer: true} }

// buffer is the address at which a call leaves its reply. That may overwrite the payload, which the kernel has read by then.
var buffer = argument{pointer: true}

var currentDirectory = number(unix.AT_FDCWD)

// call makes a system call. The reply is valid until the next.
func (c *Client) call(trap uintptr, replySize uint64, args ...argument) (result int, reply []byte, err error) {
	request, payload := spawn.Request{Number: uint64(trap), Reply: replySize}, []byte(nil)
	for i, arg := range args {
		if request.Args[i] = uint64(arg.number); arg.pointer {
			request.Pointers |= 1 << i
		}
		if arg.data != nil {
			request.Args[i], payload = uint64(len(payload)), append(payload, arg.data...)
		}
	}
	if request.Payload = uint64(len(payload)); len(payload) > spawn.BufferSize {
		return 0, nil, unix.ENAMETOOLONG
	}
	// A struct of numbers always encodes.
	message, _ := binary.Append(nil, binary.NativeEndian, &request)
	var value int64
	if _, err := c.requests.Write(append(message, payload...)); err != nil {
		return 0, nil, ErrLost
	} else if err := binary.Read(c.replies, binary.NativeEndian, &value); err != nil {
		return 0, nil, ErrLost
	} else if value < 0 {
		return 0, nil, unix.Errno(-value)
	}
	if replySize == spawn.ReplyIsResult {
		replySize = uint64(value)
	}
	if replySize > spawn.BufferSize {
		return 0, nil, fmt.Errorf("%w: its reply is too long", ErrLost)
	}
	c.buffer = append(c.buffer[:0], make([]byte, replySize)...)
	if _, err := io.ReadFull(c.replies, c.buffer); err != nil {
		return 0, nil, ErrLost
	}
	return int(value), c.buffer, nil
}

// do makes a call that has no reply.
func (c *Client) do(trap uintptr, args ...argument) error {
	_, _, err := c.call(trap, 0, args...)
	return err
}

// CheckPath refuses a path that the kernel would cut short.
func CheckPath(name string) error {
	if name == "" {
		return unix.ENOENT
	} else if strings.ContainsRune(name, 0) {
		return unix.EINVAL
	}
	return nil
}
