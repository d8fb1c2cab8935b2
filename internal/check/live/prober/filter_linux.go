package prober

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mark, as the sixth argument, tells a call that must only be tried on the filter.
const mark = 0x73627863

// PassesFilter reports whether the sandbox's seccomp filter lets a call through,
// without the call being made. A second filter holds marked calls for this process
// to cancel, and the kernel heeds it only where the first does not refuse.
func (p *Prober) PassesFilter(call string, args [5]int) (bool, error) {
	if p.trap < 0 {
		if err := p.setTrap(); err != nil {
			return false, err
		}
	}
	var marked []Arg
	for _, arg := range append(args[:], mark) {
		marked = append(marked, Int(arg))
	}
	if err := p.send(call, math.MinInt64, marked); err != nil {
		return false, err
	}
	ready, err := await(p.channel, p.trap)
	if err == nil && ready == p.trap {
		err = p.cancel()
	}
	if err != nil {
		return false, err
	}
	_, err = p.receive()
	if _, refused := errors.AsType[unix.Errno](err); !refused {
		return false, errors.Join(fmt.Errorf("%s went round both filters", call), err)
	}
	return ready == p.trap, nil
}

func (p *Prober) setTrap() error {
	const sixthArgument = 16 + 5*8
	filter := [...]unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: sixthArgument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: mark, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	// A struct sock_fprog and what it points to. A call's first data follows the frame.
	program, err := binary.Append(nil, binary.LittleEndian, struct {
		Length, Address uint64
		Filter          [len(filter)]unix.SockFilter
	}{uint64(len(filter)), uint64(frameAddress + binary.Size(frame{}) + unix.SizeofSockFprog), filter})
	if err != nil {
		return err
	}
	fd, err := p.Call("seccomp", Int(unix.SECCOMP_SET_MODE_FILTER), Int(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), Bytes(program))
	if err == nil {
		p.trap, err = p.Take(fd)
	}
	if err != nil {
		return fmt.Errorf("setting a second filter: %w", err)
	}
	return nil
}

// cancel fails the call that the trap holds.
func (p *Prober) cancel() error {
	// struct seccomp_notif and struct seccomp_notif_resp
	var held struct {
		id uint64
		_  [72]byte
	}
	var reply struct {
		id    uint64
		_     int64
		errno int32
		_     uint32
	}
	control := func(request uintptr, data unsafe.Pointer) error {
		for {
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(p.trap), request, uintptr(data)); errno == 0 {
				return nil
			} else if errno != unix.EINTR {
				return ErrGone
			}
		}
	}
	if err := control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&held)); err != nil {
		return err
	}
	reply.id, reply.errno = held.id, -int32(unix.ECANCELED)
	return control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply))
}
