package diskquota

import "golang.org/x/sys/unix"

// minSize is the least that a file counts as, since even an empty one takes an inode and a directory entry.
const minSize = 4096

// fileSystem says what the meter can rely on for a file.
type fileSystem struct {
	// exactBlocks says that st_blocks includes each write at once, and that a mapping counts as a writer.
	// ZFS and network file systems count blocks late, and an overlay maps the file beneath it.
	exactBlocks bool
	// remote says that a server grants leases, so that a refusal says nothing of writers.
	remote bool
}

// fileSystemOf describes the file system of a file, given a descriptor on the same mount.
func (m *Meter) fileSystemOf(stat *unix.Stat_t, fd int) fileSystem {
	fs, known := m.fileSystems[stat.Dev]
	var info unix.Statfs_t
	if known || unix.Fstatfs(fd, &info) != nil {
		return fs
	}
	switch uint32(info.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		fs.exactBlocks = true
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		fs.remote = true
	}
	m.fileSystems[stat.Dev] = fs
	return fs
}

// maxSize keeps the sum of many sparse files from overflowing.
const maxSize = 1 << 50

func (fs fileSystem) sizeOf(stat *unix.Stat_t) int64 {
	size := max(stat.Blocks*512, minSize)
	if !fs.exactBlocks {
		size = max(size, min(stat.Size, maxSize))
	}
	return size
}
