package fileat

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Open opens a file. If it creates one, that has mode 0600.
func Open(dir int, name string, flags int) (*os.File, error) {
	// Without O_NONBLOCK, a FIFO or a lease would hold the caller up.
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// ReadFile returns a file's content, or as much of it as was read before an error.
func ReadFile(dir int, name string) ([]byte, error) {
	file, err := Open(dir, name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Readlink returns a link's target. With an empty name, dir is the link itself.
func Readlink(dir int, name string) (string, error) {
	var target [unix.PathMax]byte
	size, err := unix.Readlinkat(dir, name, target[:])
	return string(target[:max(size, 0)]), err
}

// Create makes a new regular file, and removes it again if fill fails.
func Create(dir int, name string, fill func(*os.File) error) error {
	file, err := Open(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(file), file.Close()); err != nil {
		_ = unix.Unlinkat(dir, name, 0) // the first error is the one to report
	}
	return err
}

// Copy copies a file of any type but a directory to a new name, without its attributes. If it is a regular
// file and finish is not nil, finish is called before the copy is closed.
func Copy(fromDir int, from string, toDir int, to string, finish func(to *os.File, source *unix.Stat_t) error) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(fromDir, from, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	switch kind := stat.Mode & unix.S_IFMT; kind {
	case unix.S_IFLNK:
		target, err := Readlink(fromDir, from)
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, toDir, to)
	case unix.S_IFREG:
		return Create(toDir, to, func(file *os.File) error {
			if err := CopyContent(fromDir, from, file); err != nil || finish == nil {
				return err
			}
			return finish(file, &stat)
		})
	default:
		return unix.Mknodat(toDir, to, kind|0o600, int(stat.Rdev))
	}
}

// CopyContent overwrites a file that was just opened with another's content. It truncates last, so on a full
// disk the file keeps its blocks.
func CopyContent(fromDir int, from string, to *os.File) error {
	source, err := Open(fromDir, from, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	// This uses copy_file_range, which shares the blocks where the file system can.
	size, err := io.Copy(to, source)
	if err != nil {
		return err
	}
	return to.Truncate(size)
}

// RenameNoReplace renames a file, and fails with EEXIST if the new name exists.
func RenameNoReplace(fromDir int, from string, toDir int, to string) error {
	err := unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Network file systems do not support the flag. link does not replace a file either.
	if unix.Linkat(fromDir, from, toDir, to, 0) == nil {
		return unix.Unlinkat(fromDir, from, 0)
	}
	var stat unix.Stat_t
	if unix.Fstatat(toDir, to, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return unix.EEXIST
	}
	return unix.Renameat(fromDir, from, toDir, to)
}
