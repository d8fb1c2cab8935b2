// Package stdiomount reopens a command's standard streams through read-only mounts.
//
// The caller's descriptors are on the host's writable mounts. Landlock does not check chmod,
// chown, utimes or setxattr, and it lets a file be reopened with the rights of the directories
// above it. An unattached read-only mount of the file alone refuses those calls, and has no
// directory above it.
package stdiomount

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/hostpath/openfile"
)

// Streams remembers the seekable streams that were reopened.
type Streams struct{ offsets []offset }

// offset links the caller's descriptor of a file to the one that replaced it.
type offset struct {
	original, reopened int
	start              int64
}

// mounts holds the mount of each file. They stay open, because dropping an unattached mount
// waits for an RCU grace period.
type mounts map[fileat.Inode]int

// Reopen replaces the descriptors. The host's files must still be visible. The supervisor
// has already put a pipe in the place of each stream that cannot be reopened.
func Reopen(fds *[3]int) (*Streams, error) {
	streams, trees := new(Streams), mounts{}
	for i, name := range [...]string{"input", "output", "error"} {
		var err error
		if fds[i], err = streams.replace(fds[i], trees); err != nil {
			return nil, fmt.Errorf("cannot protect the file that is standard %s (%w); pass it through a pipe", name, err)
		}
	}
	return streams, nil
}

func (s *Streams) replace(original int, trees mounts) (int, error) {
	stream, err := openfile.Describe(original)
	if err != nil || stream.Anonymous() {
		return original, err
	}
	reopened, err := trees.reopen(stream)
	switch {
	case err != nil && stream.Foreign():
		return original, nil
	case err != nil:
		return -1, err
	case stream.Seekable():
		return reopened, s.copyOffset(original, reopened)
	}
	unix.Close(original)
	return reopened, nil
}

func (s *Streams) copyOffset(original, reopened int) error {
	start, err := unix.Seek(original, 0, unix.SEEK_CUR)
	if errors.Is(err, unix.ESPIPE) {
		// Some regular files of FUSE and of the kernel's own file systems have no offset.
		return unix.Close(original)
	} else if err == nil {
		_, err = unix.Seek(reopened, start, unix.SEEK_SET)
	}
	if err != nil {
		return os.NewSyscallError("lseek", err)
	}
	// Init closes the command's descriptors once it has started.
	kept, err := unix.FcntlInt(uintptr(reopened), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	s.offsets = append(s.offsets, offset{original, kept, start})
	return nil
}

// ReturnOffsets moves the caller's descriptors to where the command left its own. If the
// command did not move one, the caller's stays, since another process may have read from it.
func (s *Streams) ReturnOffsets() {
	for _, o := range s.offsets {
		if end, err := unix.Seek(o.reopened, 0, unix.SEEK_CUR); err == nil && end != o.start {
			// The same file has just accepted this offset.
			_, _ = unix.Seek(o.original, end, unix.SEEK_SET)
		}
	}
}

func (m mounts) reopen(stream *openfile.Stream) (int, error) {
	tree, err := m.of(stream)
	if err != nil {
		return -1, err
	}
	fd, err := open(tree, stream.AccessMode())
	if errors.Is(err, unix.ENXIO) && stream.Is(unix.S_IFIFO) {
		return brokenPipe()
	} else if err != nil {
		return -1, err
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, stream.Flags&(unix.O_NONBLOCK|unix.O_APPEND|unix.O_DIRECT))
	if err == nil && stream.Is(unix.S_IFIFO) && stream.AccessMode() == unix.O_RDONLY {
		err = repeatHangUp(stream.FD, tree)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// of returns a read-only mount of the stream's file.
func (m mounts) of(stream *openfile.Stream) (int, error) {
	file, err := stream.Locate()
	if err != nil {
		return -1, err
	}
	defer unix.Close(file)
	key := fileat.InodeOf(&stream.Stat)
	if tree, made := m[key]; made {
		return tree, nil
	}
	tree, err := unix.OpenTree(file, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &attr); err != nil {
		unix.Close(tree)
		return -1, os.NewSyscallError("mount_setattr", err)
	}
	m[key] = tree
	return tree, nil
}

// open does not wait for a FIFO's other end, or for a serial line's carrier.
func open(tree, mode int) (int, error) {
	fd, err := unix.Open(hostpath.OfDescriptor(tree), mode|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	return fd, os.NewSyscallError("open", err)
}

// brokenPipe stands in for a FIFO whose reader has gone, which cannot be opened for writing.
func brokenPipe() (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, os.NewSyscallError("pipe2", err)
	}
	return ends[1], unix.Close(ends[0])
}

// repeatHangUp opens and closes a FIFO whose writers have all gone. The kernel reports POLLHUP
// to a reader only after it has seen a writer, so a program that polls would wait forever.
func repeatHangUp(original, tree int) error {
	polled := []unix.PollFd{{Fd: int32(original)}}
	_, err := unix.Poll(polled, 0)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(polled, 0)
	}
	if err != nil || polled[0].Revents&unix.POLLHUP == 0 {
		return os.NewSyscallError("poll", err)
	}
	writer, err := open(tree, unix.O_WRONLY)
	if err != nil {
		return err
	}
	return unix.Close(writer)
}
