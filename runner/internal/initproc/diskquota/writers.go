package diskquota

import (
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
)

// hasWriter reports whether a file is open for writing. The kernel refuses a read lease on such a file,
// wherever the writer is: in a process, in a mapping, or on its way through a socket. If the answer is
// no, the caller must close the file at once, because the lease holds up the next writer.
func hasWriter(file *openFile, fs fileSystem, scan *writerScan) bool {
	if !fs.remote {
		if _, err := unix.FcntlInt(uintptr(file.fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil || errors.Is(err, unix.EAGAIN) {
			return err != nil
		}
	}
	// Only a file's owner gets a lease, and not on every file system.
	return scan.finds(file.inode) || file.opened.After(scan.began)
}

// writerScan looks through the sandbox's descriptors, when it is first asked.
type writerScan struct {
	proc    watchdog.Proc
	began   time.Time
	writers map[fileat.Inode]bool
}

func (s *writerScan) finds(file fileat.Inode) bool {
	if s.writers == nil {
		s.began, s.writers = time.Now(), map[fileat.Inode]bool{}
		// A descriptor goes from the broker to the workload, so the scan takes the same order.
		s.addProcess("self")
		for _, pid := range s.proc.Workload() {
			s.addProcess(strconv.Itoa(pid))
		}
	}
	return s.writers[file]
}

func (s *writerScan) addProcess(name string) {
	fd, err := unix.Openat(int(s.proc), name+"/fd", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	links, _ := dir.Readdirnames(-1)
	for _, link := range links {
		// The link's own mode shows how the file was opened.
		var stat unix.Stat_t
		if unix.Fstatat(fd, link, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IWUSR != 0 && unix.Fstatat(fd, link, &stat, 0) == nil {
			s.writers[fileat.InodeOf(&stat)] = true
		}
	}
}
