package watchdog

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// memfdPrefix starts the path under which /proc shows a memfd.
const memfdPrefix = "/memfd:"

// memfds holds the allocated bytes of memfds, by inode number.
type memfds map[uint64]int64

func (m memfds) size() (total int64) {
	for _, size := range m {
		total += size
	}
	return total
}

// findMemfds returns the memfds that any thread of the processes has open.
func (p Proc) findMemfds(pids []int) memfds {
	found := memfds{}
	for _, pid := range pids {
		previous := 0
		for _, tid := range p.threads(pid) {
			if previous == 0 || !shareDescriptors(previous, tid) {
				p.addMemfdsOf(found, pid, tid)
			}
			previous = tid
		}
	}
	return found
}

// shareDescriptors reports whether two threads are known to have one descriptor table. A main thread
// that has exited has none.
func shareDescriptors(a, b int) bool {
	same, _ := shareResource(a, b, kcmpFiles)
	return same
}

func (p Proc) addMemfdsOf(found memfds, pid, tid int) {
	dir := threadDir(pid, tid)
	fds, err := p.numbers(dir + "/fd")
	for _, fd := range fds {
		p.addIfMemfd(found, dir+"/fd/"+strconv.Itoa(fd))
	}
	if !errors.Is(err, unix.EACCES) {
		return
	}
	// The fd directory of an undumpable process is root's. Its fdinfo and pidfd_getfd need only CAP_SYS_PTRACE.
	const pidfdThread = unix.O_EXCL // PIDFD_THREAD, since Linux 6.9
	pidfd, err := unix.PidfdOpen(tid, pidfdThread)
	if err != nil {
		if pidfd, err = unix.PidfdOpen(tid, 0); err != nil {
			return
		}
	}
	defer unix.Close(pidfd)
	fds, _ = p.numbers(dir + "/fdinfo")
	for _, fd := range fds {
		if own, err := unix.PidfdGetfd(pidfd, fd, 0); err == nil {
			p.addIfMemfd(found, "self/fd/"+strconv.Itoa(own))
			unix.Close(own)
		}
	}
}

// addIfMemfd reads the link first, because a stat of any other file could block on its file system.
func (p Proc) addIfMemfd(found memfds, link string) {
	var start [len(memfdPrefix)]byte
	var stat unix.Stat_t
	if _, err := unix.Readlinkat(int(p), link, start[:]); err == nil && string(start[:]) == memfdPrefix &&
		unix.Fstatat(int(p), link, &stat, 0) == nil && stat.Nlink == 0 {
		found[stat.Ino] = stat.Blocks * 512
	}
}
