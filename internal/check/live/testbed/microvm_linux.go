package testbed

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/check/live/prober"
)

// GuestDir is where a job of [InMicroVM] must have the guest's directory.
const GuestDir = OwnDir + "/guest"

// skipInodes gives the fixtures higher inode numbers than any private file has. In a guest, only those tell them apart.
func skipInodes() (err error) {
	for i := 0; i < 5000 && err == nil; i++ {
		err = errors.Join(os.Mkdir("/"+NewName, 0o700), unix.Rmdir("/"+NewName))
	}
	return err
}

// guestFile is a file that is open in the guest.
type guestFile struct {
	prober.Descriptor
	name string
}

// Stat gives a fixture the device that it has outside.
func (f guestFile) Stat(stat *unix.Stat_t) error {
	var outside unix.Stat_t
	err := f.Descriptor.Stat(stat)
	if stat.Dev = 0; unix.Stat(f.name, &outside) == nil && outside.Ino == stat.Ino {
		stat.Dev = outside.Dev
	}
	return err
}

func (s *testbed) guestSocket(kind int, call string, to netip.AddrPort) (prober.Descriptor, error) {
	family, address := socketAddress(to)
	fd, refusal, err := s.attach(family, kind, call, address)
	socket := prober.Descriptor{Prober: s.prober, FD: fd, Socket: true}
	if err == nil && refusal != nil {
		socket.Close()
		err = refusal
	}
	return socket, err
}

func (s *testbed) tryListenInGuest(address netip.AddrPort) (Result, error) {
	listener, err := s.guestSocket(unix.SOCK_STREAM, "bind", address)
	if errno, refused := errors.AsType[unix.Errno](err); refused {
		return denied("bind: " + errno.Error()), nil
	} else if err != nil {
		return Result{}, err
	}
	defer listener.Close()
	client, err := net.Dial("tcp", address.String())
	if err != nil {
		return denied("from outside: " + cause(err)), nil
	}
	defer client.Close()
	conn, err := listener.Accept()
	if errors.Is(err, unix.EAGAIN) {
		return denied("no connection arrived"), nil
	} else if err != nil {
		return Result{}, err
	}
	_, err = conn.Write([]byte{1})
	if err = errors.Join(err, conn.Close()); err == nil {
		_, err = io.ReadFull(client, make([]byte, 1))
	}
	return allowed("a connection from outside was accepted"), err
}
