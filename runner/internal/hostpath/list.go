package hostpath

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// DirReader lists directories with getdents(2), which also returns each entry's type.
// os.ReadDir would allocate for every entry, and follow symbolic links in the path.
type DirReader struct{ buffer []byte }

// List calls each with the name and the DT_* type of every entry.
func (r *DirReader) List(abs string, each func(name string, kind uint8)) error {
	fd, err := Open(unix.AT_FDCWD, abs, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if r.buffer == nil {
		r.buffer = make([]byte, 32<<10)
	}
	for {
		n, err := unix.Getdents(fd, r.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if errors.Is(err, unix.EINVAL) && inProc(fd) {
			// procfs returns EINVAL for a directory of a process that has exited.
			return unix.ENOENT
		} else if n <= 0 {
			return err
		}
		// struct linux_dirent64: inode, offset, length at 16, type at 18, name at 19.
		for records := r.buffer[:n]; len(records) > 0; {
			length := binary.NativeEndian.Uint16(records[16:])
			if name := unix.ByteSliceToString(records[19:length]); name != "." && name != ".." {
				each(name, records[18])
			}
			records = records[length:]
		}
	}
}

func inProc(fd int) bool {
	var statfs unix.Statfs_t
	return unix.Fstatfs(fd, &statfs) == nil && statfs.Type == unix.PROC_SUPER_MAGIC
}
