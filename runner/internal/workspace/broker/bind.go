package broker

import (
	"encoding/binary"
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// bind gives a Unix socket a name in the file system.
func bind(c *call) reply {
	var address [unix.SizeofSockaddrUnix]byte
	size := c.int(2)
	if size < 3 || size > len(address) || !c.read(c.args[1], address[:size]) || binary.NativeEndian.Uint16(address[:]) != unix.AF_UNIX {
		return passOn
	}
	text := unix.ByteSliceToString(address[2:size])
	n := lookupEntryText(c, cwd, text)
	return addEntry(c, n, Change{NewType: unix.S_IFSOCK}, func() error { return bindInTwin(c, n, text) })
}

func bindInTwin(c *call, n *name, text string) error {
	if n.slash != "" {
		return unix.ENOENT
	}
	socket, err := c.copyDescriptor(c.int(0))
	if err != nil {
		return err
	}
	mask, err := c.callerUmask()
	if err != nil {
		return err
	}
	// The socket keeps the text that it is bound with, and getsockname returns it. The caller's text is
	// used if it is the very path that was judged, none of whose parents can be replaced meanwhile.
	root := -1
	if text == n.Path {
		root = c.broker.Twin
	} else if text = n.Base; text[0] == '@' {
		// Go would take this for an abstract address.
		text = "./" + text
	}
	done := make(chan error)
	go func() {
		// The thread ends with this goroutine.
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil && root >= 0 {
			err = errors.Join(unix.Fchdir(root), unix.Chroot("."))
		}
		if err == nil {
			unix.Umask(mask)
			err = errors.Join(unix.Fchdir(n.Dir), setCapabilities(0))
		}
		if err == nil {
			err = unix.Bind(socket, &unix.SockaddrUnix{Name: text})
		}
		done <- err
	}()
	return <-done
}
