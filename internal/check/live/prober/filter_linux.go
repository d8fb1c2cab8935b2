package prober

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// marker, as the sixth argument, identifies a call that must reach the filter but must not
// be executed.
const marker = 0x73627863

// PassesFilter reports whether the sandbox's seccomp filter allows a call, without
// executing the call. A second filter sends marked calls to this process by user
// notification, and this process cancels them. The kernel uses that action only if the
// first filter does not refuse the call.
func (p *Prober) PassesFilter(call string, args [5]int) (bool, error) {
	if p.notifier < 0 {
		if err := p.installNotifyFilter(); err != nil {
			return false, err
		}
	}
	var marked []Arg
	for _, arg := range append(args[:], marker) {
		marked = append(marked, Int(arg))
	}
	if err := p.send(call, math.MinInt64, marked); err != nil {
		return false, err
	}
	ready, err := await(p.channel, p.notifier)
	if err == nil && ready == p.notifier {
		err = p.cancel()
	}
	if err != nil {
		return false, err
	}
	_, err = p.receive()
	if _, refused := errors.AsType[unix.Errno](err); !refused {
		return false, errors.Join(fmt.Errorf("%s bypassed both filters", call), err)
	}
	return ready == p.notifier, nil
}

func (p *Prober) installNotifyFilter() error {
	const sixthArgument = 16 + 5*8
	filter := [...]unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: sixthArgument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: marker, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	// This is a struct sock_fprog followed by the filter that it points to. The data of a
	// call's first pointer argument is placed directly after the frame.
	program, err := binary.Append(nil, binary.LittleEndian, struct {
		Length, Address uint64
		Filter          [len(filter)]unix.SockFilter
	}{uint64(len(filter)), uint64(frameAddress + binary.Size(frame{}) + unix.SizeofSockFprog), filter})
	if err != nil {
		return err
	}
	fd, err := p.Call("seccomp", Int(unix.SECCOMP_SET_MODE_FILTER), Int(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), Bytes(program))
	if err == nil {
		p.notifier, err = p.Take(fd)
	}
	if err != nil {
		return fmt.Errorf("installing a second filter: %w", err)
	}
	return nil
}

// cancel fails the call that is waiting on the notification descriptor.
func (p *Prober) cancel() error {
	// struct seccomp_notif and struct seccomp_notif_resp
	var notification struct {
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
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(p.notifier), request, uintptr(data)); errno == 0 {
				return nil
			} else if errno != unix.EINTR {
				return ErrGone
			}
		}
	}
	if err := control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&notification)); err != nil {
		return err
	}
	reply.id, reply.errno = notification.id, -int32(unix.ECANCELED)
	return control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply))
}
