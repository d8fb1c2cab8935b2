package watchdog

import (
	"bufio"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The search for memfds reads every descriptor table, so it pauses for scanPause times as long as it took.
const scanPause, maxScanPause = 20, 500 * time.Millisecond

// memoryMeter compares the workload's memory with its quota. That memory is anonymous pages and shared
// memory: mappings, scratch, memfds and System V segments.
type memoryMeter struct {
	proc    Proc
	scratch int
	limit   int64
	// memfds is the result of the last search.
	memfds   memfds
	nextScan time.Time
}

// exceeded tries upper bounds that are cheap to read before it reads page tables. The sum of the resident
// set sizes is one, because it counts shared pages once for each process and includes the page cache.
func (m *memoryMeter) exceeded(pids []int, resident int64) bool {
	if resident+hostSharedMemory() <= m.limit {
		return false
	}
	scanned := !time.Now().Before(m.nextScan)
	if scanned {
		m.scan(pids)
	}
	files := scratchUsed(m.scratch) + segmentsUsed()
	if resident+files+m.memfds.size() <= m.limit {
		return false
	}
	var private, mapped int64
	spaces := m.proc.addressSpaces(pids)
	for _, space := range spaces {
		private, mapped = private+space.anonymous, mapped+space.shared
	}
	if private+mapped+files+m.memfds.size() <= m.limit {
		return false
	}
	// A memfd may have been closed since the last search.
	if !scanned {
		m.scan(pids)
	}
	// The pages of a file that is mapped are in both sums.
	if files += m.memfds.size(); private+max(mapped, files) > m.limit {
		return true
	}
	for _, space := range spaces {
		files += m.mappedOnly(space.dir)
	}
	return private+files > m.limit
}

func (m *memoryMeter) scan(pids []int) {
	start := time.Now()
	m.memfds = m.proc.findMemfds(pids)
	m.nextScan = time.Now().Add(min(scanPause*time.Since(start), maxScanPause))
}

// mappedOnly returns a process's share of the shared memory that no descriptor and no name refers to:
// anonymous shared mappings, and memfds that were closed.
func (m *memoryMeter) mappedOnly(dir string) (total int64) {
	fd, err := unix.Openat(int(m.proc), dir+"/smaps", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	file := os.NewFile(uintptr(fd), "smaps")
	defer file.Close()
	counts := false
	for lines := bufio.NewScanner(file); lines.Scan(); {
		// A mapping starts with: address perms offset dev inode pathname.
		switch fields := strings.Fields(lines.Text()); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			inode, _ := strconv.ParseUint(fields[4], 10, 64)
			_, held := m.memfds[inode]
			name := strings.Join(fields[5:], " ")
			counts = strings.HasSuffix(fields[1], "s") &&
				(name == "/dev/zero (deleted)" || strings.HasPrefix(name, "[anon_shmem:") || strings.HasPrefix(name, memfdPrefix) && !held)
		case counts:
			if strings.HasPrefix(lines.Text(), "Pss:") {
				total += kilobytes(lines.Bytes(), "Pss:")
			}
		}
	}
	return total
}

// hostSharedMemory returns all of the machine's shared memory, including tmpfs, whether resident or swapped.
func hostSharedMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad address
	return int64(info.Sharedram+info.Totalswap-info.Freeswap) * int64(info.Unit)
}

func scratchUsed(scratch int) int64 {
	var fs unix.Statfs_t
	if scratch < 0 || unix.Fstatfs(scratch, &fs) != nil {
		return 0
	}
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize
}

// segmentsUsed returns the memory of the System V segments in init's IPC namespace, which is the workload's.
func segmentsUsed() int64 {
	const shmInfo = 14 // SHM_INFO of shmctl(2)
	var info struct {
		_                 [2]uint64 // used_ids and shm_tot
		resident, swapped uint64
		_                 [2]uint64 // swap_attempts and swap_successes
	}
	// This fails only on a kernel without System V IPC.
	_, _, _ = unix.Syscall(unix.SYS_SHMCTL, 0, shmInfo, uintptr(unsafe.Pointer(&info)))
	return int64(info.resident+info.swapped) * int64(os.Getpagesize())
}
