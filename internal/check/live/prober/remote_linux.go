package prober

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The second half of the frame receives what a call returns.
const resultAddress, resultCapacity = frameAddress + frameCapacity/2, 2 << 10

// NewRemote prepares for a prober in a virtual machine. No descriptor can be taken from it: use a [Descriptor].
func NewRemote() (*Prober, error) { return open(unix.SOCK_STREAM) }

// fetch fills a buffer with what the last call has returned.
func (p *Prober) fetch(buffer []byte) error {
	if err := p.send("write", -1<<63, []Arg{Int(1), Int(resultAddress), Int(len(buffer))}); err != nil {
		return err
	} else if n, _, err := unix.Recvfrom(p.channel, buffer, unix.MSG_WAITALL); err != nil || n != len(buffer) {
		return ErrGone
	}
	_, err := p.receive()
	return err
}

func (p *Prober) remoteEnvironment() ([]string, error) {
	fd, err := p.Call("openat", Int(unix.AT_FDCWD), Text("/proc/self/environ"), Int(unix.O_CLOEXEC))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(Descriptor{Prober: p, FD: fd})
	return strings.Split(string(text), "\x00"), err
}

// Descriptor is a file or a socket that stays in the prober. Of [net.Conn] it has only Read, Write, Close and the deadlines, which
// do nothing.
type Descriptor struct {
	net.Conn
	Prober *Prober
	FD     int
	Socket bool
}

func (d Descriptor) Read(buffer []byte) (int, error) {
	n, err := d.Prober.Call("read", Int(d.FD), Int(resultAddress), Int(min(len(buffer), resultCapacity)))
	if err != nil {
		return 0, err
	} else if n == 0 {
		return 0, io.EOF
	}
	return n, d.Prober.fetch(buffer[:n])
}

func (d Descriptor) Write(data []byte) (written int, err error) {
	for n := 0; written < len(data) && err == nil; written += n {
		part := data[written:min(len(data), written+resultCapacity)]
		if d.Socket {
			n, err = d.Prober.Call("sendto", Int(d.FD), Bytes(part), Int(len(part)), Int(unix.MSG_NOSIGNAL))
		} else {
			n, err = d.Prober.Call("write", Int(d.FD), Bytes(part), Int(len(part)))
		}
	}
	return written, err
}

// Close closes it in the prober.
func (d Descriptor) Close() error {
	_, err := d.Prober.Call("close", Int(d.FD))
	return err
}

// SetWriteDeadline does nothing. A call that hangs ends with the prober's own timeout.
func (Descriptor) SetWriteDeadline(time.Time) error { return nil }

// Stat is fstat.
func (d Descriptor) Stat(stat *unix.Stat_t) error {
	raw := make([]byte, binary.Size(stat))
	if _, err := d.Prober.Call("fstat", Int(d.FD), Int(resultAddress)); err != nil {
		return err
	} else if err := d.Prober.fetch(raw); err != nil {
		return err
	}
	_, err := binary.Decode(raw, binary.NativeEndian, stat)
	return err
}

// IsEmpty reports whether a directory lists only itself and its parent, in 24 bytes each.
func (d Descriptor) IsEmpty() bool {
	n, err := d.Prober.Call("getdents64", Int(d.FD), Int(resultAddress), Int(resultCapacity))
	return err == nil && n <= 2*24
}

// Accept waits a few seconds for a connection.
func (d Descriptor) Accept() (Descriptor, error) {
	poll, _ := binary.Append(nil, binary.NativeEndian, unix.PollFd{Fd: int32(d.FD), Events: unix.POLLIN})
	wait, _ := binary.Append(nil, binary.NativeEndian, unix.Timespec{Sec: 5})
	if n, err := d.Prober.Call("ppoll", Bytes(poll), Int(1), Bytes(wait)); err != nil {
		return d, err
	} else if n == 0 {
		return d, unix.EAGAIN
	}
	fd, err := d.Prober.Call("accept4", Int(d.FD), Int(0), Int(0), Int(unix.SOCK_CLOEXEC))
	d.FD = fd
	return d, err
}
