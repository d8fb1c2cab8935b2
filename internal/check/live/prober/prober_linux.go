package prober

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// timeout keeps a hung prober from blocking its caller forever.
const timeout = time.Minute

// ErrGone is the error of a call to a prober that has exited.
var ErrGone = errors.New("the prober has exited")

// Forbidden is the error for a call that the policy's filter refuses for all arguments.
type Forbidden string

func (f Forbidden) Error() string {
	return "the probe needs the system call " + string(f) + ", which the policy denies"
}

// Prober controls a prober process from outside the sandbox.
type Prober struct {
	// Stream must be the program's standard input and output.
	Stream *os.File
	// Forbids reports whether a call should fail with [Forbidden].
	Forbids func(call string) bool
	// PID is the prober's process. Unless the caller sets it, it is the sender of the first message.
	PID int

	// remote means that the prober runs on another kernel, so that only bytes pass.
	remote  bool
	numbers map[string]uint32
	// channel, process and notifier are descriptors. They are negative until opened.
	channel, process, notifier int
}

// New prepares for a prober that the caller is about to start.
func New() (*Prober, error) { return open(unix.SOCK_SEQPACKET) }

func open(kind int) (*Prober, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	p := &Prober{
		Stream: os.NewFile(uintptr(ends[1]), "prober"), Forbids: func(string) bool { return false },
		numbers: map[string]uint32{}, channel: ends[0], process: -1, notifier: -1, remote: kind == unix.SOCK_STREAM,
	}
	for number, name := range bundle.Arch(runtime.GOARCH).Syscalls() {
		p.numbers[name] = number
	}
	// With SO_PASSCRED the kernel reports which process sent each result.
	if err := unix.SetsockoptInt(p.channel, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		p.Close()
		return nil, os.NewSyscallError("setsockopt", err)
	}
	return p, nil
}

// WaitReady waits for the prober's first message, after the caller has started it.
func (p *Prober) WaitReady() (err error) {
	if p.remote {
		_, err := p.receive()
		return err
	}
	p.Stream.Close()
	if _, err := p.receive(); err != nil {
		return err
	}
	p.process, err = unix.PidfdOpen(p.PID, 0)
	return os.NewSyscallError("pidfd_open", err)
}

// Close makes the prober exit.
func (p *Prober) Close() {
	p.Stream.Close()
	for _, fd := range []int{p.channel, p.process, p.notifier} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// Has reports whether this architecture has a system call.
func (p *Prober) Has(call string) bool {
	_, ok := p.numbers[call]
	return ok
}

// Arg is an argument of a call: a number, or a pointer to data.
type Arg struct {
	number int
	data   []byte
}

// Int passes a number.
func Int(n int) Arg { return Arg{number: n} }

// Bytes passes the address of a copy of data.
func Bytes(data []byte) Arg { return Arg{data: data} }

// Text passes the address of a C string.
func Text(text string) Arg { return Bytes(append([]byte(text), 0)) }

// Call makes a system call in the prober. If the kernel fails it, the error is an
// unwrapped [unix.Errno]. Every fixture program is a copy of the prober, so a successful
// execve returns zero.
func (p *Prober) Call(call string, args ...Arg) (int, error) {
	if p.Forbids(call) {
		return 0, Forbidden(call)
	}
	if err := p.send(call, math.MinInt64, args); err != nil {
		return 0, err
	}
	return p.receive()
}

// Fork makes a call that starts a child process, which exits at once.
func (p *Prober) Fork(call string, args ...Arg) error {
	if err := p.send(call, 0, args); err != nil {
		return err
	}
	_, err := p.receive()
	return err
}

func (p *Prober) send(call string, exitOn int64, args []Arg) error {
	f := frame{Number: uint64(p.numbers[call]), ExitOn: exitOn}
	message := make([]byte, binary.Size(f))
	for i, arg := range args {
		if f.Args[i] = uint64(arg.number); arg.data != nil {
			f.Args[i] = uint64(frameAddress + len(message))
			message = append(append(message, arg.data...), make([]byte, -len(arg.data)&7)...)
		}
	}
	if _, err := binary.Encode(message, binary.LittleEndian, f); err != nil || len(message) > frameCapacity || !p.Has(call) {
		return fmt.Errorf("the prober cannot make this call of %s", call)
	}
	if unix.Send(p.channel, message, unix.MSG_NOSIGNAL) != nil {
		return ErrGone
	}
	return nil
}

// await returns the first of the descriptors that can be read.
func await(fds ...int) (int, error) {
	polls := make([]unix.PollFd, len(fds))
	for i, fd := range fds {
		polls[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		if _, err := unix.Poll(polls, 1000); err != nil && !errors.Is(err, unix.EINTR) {
			return -1, fmt.Errorf("waiting for the prober: %s", err.Error())
		}
		for _, poll := range polls {
			if poll.Revents != 0 {
				return int(poll.Fd), nil
			}
		}
	}
	return -1, errors.New("the prober is not responding")
}

func (p *Prober) receive() (int, error) {
	if _, err := await(p.channel); err != nil {
		return 0, err
	}
	reply, control := make([]byte, 8), make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	if n, _, _, _, err := unix.Recvmsg(p.channel, reply, control, unix.MSG_WAITALL); err != nil || n != len(reply) {
		return 0, ErrGone
	}
	p.PID = cmp.Or(p.PID, int(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])))
	result := int(binary.LittleEndian.Uint64(reply))
	if result < 0 {
		return 0, unix.Errno(-result)
	}
	return result, nil
}

// Take moves a descriptor out of the prober.
func (p *Prober) Take(fd int) (int, error) {
	ours, err := unix.PidfdGetfd(p.process, fd, 0)
	// If close is denied, the descriptor only stays open in the prober.
	_, _ = p.Call("close", Int(fd))
	if err != nil {
		return -1, fmt.Errorf("cannot take a descriptor from the prober: %s", err.Error())
	}
	return ours, nil
}

// Environment returns the variables that the prober was started with.
func (p *Prober) Environment() ([]string, error) {
	if p.remote {
		return p.remoteEnvironment()
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
	return strings.Split(string(text), "\x00"), err
}
