package broker

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// call is one system call of the workload's.
type call struct {
	notification
	broker *Broker
	// retried says that the call is being handled a second time.
	retried bool
	// exclusive says that the call needs the lock to itself.
	exclusive bool
	// texts holds the strings that were copied from the caller, by their addresses.
	texts map[uint64]string
	// files are closed when the call has been handled.
	files []int
	reply reply
	// unresolved says that a path led nowhere, and missing that the first such path lacks a directory in a brokered grant.
	unresolved, missing bool
	// twinLink is the magic link in which a path has ended, if that leads to a file in the twin.
	twinLink string
	// refused is set if the rules forbid the change.
	refused *protocol.Refused
	// waitsFor is set if the call is parked.
	waitsFor <-chan struct{}
}

// reference is how a call names a file: by a path, which may be relative to a descriptor, or by a descriptor.
type reference struct {
	dir     int
	address uint64
	// flags are AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
	flags        int
	isDescriptor bool
}

func (c *call) int(i int) int     { return int(int32(c.args[i])) }
func (c *call) mode(i int) uint32 { return uint32(c.args[i]) }

// These read a reference from the arguments that start at i.
func (c *call) at(i, flags int) reference {
	return reference{dir: c.int(i), address: c.args[i+1], flags: flags}
}
func (c *call) path(i, flags int) reference {
	return reference{dir: cwd, address: c.args[i], flags: flags}
}
func (c *call) descriptor(i int) reference { return reference{dir: c.int(i), isDescriptor: true} }

// atOrDescriptor is for the calls in which a null path means the descriptor itself.
func (c *call) atOrDescriptor(i, flags int) reference {
	if c.args[i+1] == 0 && flags == 0 {
		return c.descriptor(i)
	}
	return c.at(i, flags)
}

// read copies the caller's memory, and reports whether all of it could be read while the caller was in the call.
func (c *call) read(address uint64, into []byte) bool {
	if len(into) == 0 {
		return true
	}
	local := []unix.Iovec{{Base: &into[0], Len: uint64(len(into))}}
	n, _ := unix.ProcessVMReadv(int(c.tid), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	return n == len(into) && (c.broker.listener.killable || c.broker.listener.waiting(c.id))
}

// text copies a C string of less than PATH_MAX bytes. Each is copied once, so the caller cannot change it.
func (c *call) text(address uint64) (string, bool) {
	if text, ok := c.texts[address]; ok {
		return text, true
	}
	// A read stops at the end of a small aligned block, since the next page may not be mapped.
	const block = 256
	buffer := c.broker.textBuffer[:0]
	for len(buffer) < unix.PathMax {
		next := address + uint64(len(buffer))
		part := buffer[len(buffer):][:min(block-next%block+block, 4096-next%4096)]
		if !c.read(next, part) {
			break
		}
		text, _, ended := bytes.Cut(part, []byte{0})
		if buffer = buffer[:len(buffer)+len(text)]; ended && len(buffer) < unix.PathMax {
			if c.texts == nil {
				c.texts = map[uint64]string{}
			}
			c.texts[address] = string(buffer)
			return c.texts[address], true
		}
	}
	return "", false
}

// repeats reports whether this is an earlier call that the kernel has restarted.
func (c *call) repeats(earlier *call) bool {
	if c.number != earlier.number || c.args != earlier.args {
		return false
	}
	for address, text := range earlier.texts {
		if now, ok := c.text(address); !ok || now != text {
			return false
		}
	}
	return true
}

// keep has a descriptor closed when the call has been handled.
func (c *call) keep(fd int, err error) (int, error) {
	if err == nil {
		c.files = append(c.files, fd)
	}
	return fd, err
}

func (c *call) closeFiles() {
	for _, fd := range c.files {
		unix.Close(fd)
	}
	c.files = nil
}

func (c *call) refuse(refused *protocol.Refused) reply {
	c.refused = refused
	return result(unix.EACCES)
}

// procPath names a file in the caller's /proc directory, relative to the broker's working directory.
func (c *call) procPath(name string) string { return strconv.Itoa(int(c.tid)) + "/" + name }

// ownPath names one of the broker's descriptors.
func ownPath(fd int) string { return "self/fd/" + strconv.Itoa(fd) }

// status returns a number from the caller's /proc/TID/status.
func (c *call) status(field string, base int) (int, error) {
	fd, err := unix.Open(c.procPath("status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	var text [256]byte
	n, _ := unix.Read(fd, text[:])
	_, rest, _ := bytes.Cut(text[:max(n, 0)], []byte("\n"+field+":\t"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	value, err := strconv.ParseInt(string(line), base, 32)
	return int(value), err
}

// copyDescriptor returns a copy of one of the caller's descriptors. Unlike /proc/TID/fd, that works for
// an undumpable caller and for a socket.
func (c *call) copyDescriptor(fd int) (int, error) {
	process, err := c.status("Tgid", 10)
	if err != nil {
		return -1, err
	}
	pidfd, err := c.keep(unix.PidfdOpen(process, 0))
	if err != nil {
		return -1, os.NewSyscallError("pidfd_open", err)
	}
	return c.keep(unix.PidfdGetfd(pidfd, fd, 0))
}
