package filecalls

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

// MaxEntries limits the names that are read from one directory.
const MaxEntries = 100_000

// maxDepth limits the directories that RemoveAll has open.
const maxDepth = 256

// ErrNotRegular is the error for reading or writing a device, a FIFO or a socket, which could block or never end.
var ErrNotRegular = fmt.Errorf("it is not a regular file: %w", unix.EINVAL)

// Entry describes a file. Target is set for a symbolic link.
type Entry struct {
	Name   string
	Stat   unix.Stat_t
	Target string
}

func isType(stat *unix.Stat_t, kind uint32) bool { return stat.Mode&unix.S_IFMT == kind }

func (c *Client) stat(dir argument, name string, flags int) (stat unix.Stat_t, err error) {
	_, reply, err := c.call(unix.SYS_NEWFSTATAT, uint64(unsafe.Sizeof(stat)), dir, text(name), buffer, number(flags))
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&stat)), unsafe.Sizeof(stat)), reply)
	return stat, err
}

func (c *Client) describe(dir argument, name string) (e Entry, err error) {
	e.Name = path.Base(name)
	if e.Stat, err = c.stat(dir, name, unix.AT_SYMLINK_NOFOLLOW); err == nil && isType(&e.Stat, unix.S_IFLNK) {
		// A link that cannot be read is still listed.
		_, target, _ := c.call(unix.SYS_READLINKAT, spawn.ReplyIsResult, dir, text(name), buffer, number(unix.PathMax))
		e.Target = string(target)
	}
	return e, err
}

// Lstat describes a file, and does not follow a link in its last name.
func (c *Client) Lstat(name string) (Entry, error) { return c.describe(currentDirectory, name) }

func (c *Client) open(dir argument, name string, flags int, mode uint32) (fd argument, err error) {
	n, _, err := c.call(unix.SYS_OPENAT, 0, dir, text(name), number(flags|unix.O_NONBLOCK|unix.O_NOCTTY), number(int(mode)))
	return number(n), err
}

// File is a regular file that the delegate has open.
type File struct {
	client *Client
	fd     argument
	// unread is the rest of the last reply.
	unread []byte
}

// Open opens a regular file, with the flags of open(2).
func (c *Client) Open(name string, flags int, mode uint32) (*File, error) {
	fd, err := c.open(currentDirectory, name, flags, mode)
	if err != nil {
		return nil, err
	}
	stat, err := c.stat(fd, "", unix.AT_EMPTY_PATH)
	switch {
	case err != nil:
		return nil, err
	case isType(&stat, unix.S_IFDIR):
		return nil, unix.EISDIR
	case !isType(&stat, unix.S_IFREG):
		return nil, ErrNotRegular
	}
	return &File{client: c, fd: fd}, nil
}

func (f *File) Read(into []byte) (n int, err error) {
	if len(f.unread) == 0 {
		if n, f.unread, err = f.client.call(unix.SYS_READ, spawn.ReplyIsResult, f.fd, buffer, number(spawn.BufferSize)); err != nil {
			return 0, err
		} else if n == 0 {
			return 0, io.EOF
		}
	}
	n = copy(into, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *File) Write(content []byte) (written int, err error) {
	for written < len(content) {
		part := content[written:min(len(content), written+spawn.BufferSize)]
		n, _, err := f.client.call(unix.SYS_WRITE, 0, f.fd, data(part), number(len(part)))
		if err != nil {
			return written, err
		} else if n == 0 || n > len(part) {
			return written, io.ErrShortWrite
		}
		written += n
	}
	return written, nil
}

// Close reports an error that the file system has held back.
func (f *File) Close() error { return f.client.do(unix.SYS_CLOSE, f.fd) }

// names reads all of an open directory.
func (c *Client) names(dir argument) (names []string, err error) {
	for {
		n, entries, err := c.call(unix.SYS_GETDENTS64, spawn.ReplyIsResult, dir, buffer, number(spawn.BufferSize))
		if err != nil || n == 0 {
			return names, err
		}
		if _, _, names = unix.ParseDirent(entries, -1, names); len(names) > MaxEntries {
			return names, errTooMany
		}
	}
}

var errTooMany = fmt.Errorf("a listing is limited to %d entries: %w", MaxEntries, unix.EOVERFLOW)

// ReadDir describes a directory's files, in the order of their names. One that cannot be described has only its name.
func (c *Client) ReadDir(name string) ([]Entry, error) {
	dir, err := c.open(currentDirectory, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	names, err := c.names(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, each := range slices.Sorted(slices.Values(names)) {
		if entry, err := c.describe(dir, each); errors.Is(err, ErrLost) {
			return nil, err
		} else if !errors.Is(err, unix.ENOENT) {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// Parent returns a path without its last name. It keeps each .., which follows the links before it.
func Parent(name string) string {
	name = strings.TrimRight(name, "/")
	return name[:strings.LastIndexByte(name, '/')+1]
}

// MkdirAll creates a directory and those above it. It reports whether the directory is new.
func (c *Client) MkdirAll(name string) (created bool, err error) {
	if stat, err := c.stat(currentDirectory, name, 0); err == nil && isType(&stat, unix.S_IFDIR) {
		return false, nil
	} else if parent := Parent(name); errors.Is(err, unix.ENOENT) && parent != "" {
		if _, err := c.MkdirAll(parent); err != nil {
			return false, err
		}
	}
	err = c.do(unix.SYS_MKDIRAT, currentDirectory, text(name), number(0o777))
	if errors.Is(err, unix.EEXIST) {
		// Another call may have just made it.
		if stat, statErr := c.stat(currentDirectory, name, 0); statErr == nil && isType(&stat, unix.S_IFDIR) {
			return false, nil
		}
	}
	return err == nil, err
}

// Rename renames a file, and replaces any that has the new name.
func (c *Client) Rename(from, to string) error {
	return c.do(unix.SYS_RENAMEAT, currentDirectory, text(from), currentDirectory, text(to))
}

// Remove removes a file, a link or an empty directory. With recursive, it removes a directory's content first, and follows no link.
func (c *Client) Remove(name string, recursive bool) error {
	trimmed := strings.TrimRight(name, "/")
	if base := path.Base(trimmed); trimmed == "" || base == "." || base == ".." {
		return unix.EINVAL
	}
	depth := 0
	if recursive {
		depth = maxDepth
	}
	return c.remove(currentDirectory, trimmed, depth)
}

func (c *Client) remove(dir argument, name string, depth int) error {
	stat, err := c.stat(dir, name, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	} else if !isType(&stat, unix.S_IFDIR) {
		return c.do(unix.SYS_UNLINKAT, dir, text(name), number(0))
	}
	for more := depth > 0; more; {
		if more, err = c.empty(dir, name, depth-1); err != nil {
			return err
		}
	}
	return c.do(unix.SYS_UNLINKAT, dir, text(name), number(unix.AT_REMOVEDIR))
}

// empty removes a directory's files, and reports whether it has too many for one listing.
func (c *Client) empty(parent argument, name string, depth int) (more bool, err error) {
	dir, err := c.open(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false, err
	}
	names, err := c.names(dir)
	if more = errors.Is(err, errTooMany); err != nil && !more {
		return false, err
	}
	for _, each := range names {
		if err := c.remove(dir, each, depth); err != nil && !errors.Is(err, unix.ENOENT) {
			return false, err
		}
	}
	return more, c.do(unix.SYS_CLOSE, dir)
}
