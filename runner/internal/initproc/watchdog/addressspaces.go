package watchdog

import (
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// vforkGrace is how long a child that has not called exec is taken for one of vfork, where kcmp cannot tell.
const vforkGrace = 250 * time.Millisecond

// addressSpace holds a process's share of the pages that it maps.
type addressSpace struct {
	// dir is the directory of a thread that uses the address space.
	dir               string
	anonymous, shared int64
}

// addressSpaces measures the processes, whose pids are sorted. A child of vfork or posix_spawn uses its
// parent's address space until it calls exec, and /proc shows the whole of it for both. It is left out.
func (p Proc) addressSpaces(pids []int) (spaces []addressSpace) {
	for _, pid := range pids {
		dir, process, mayShare := p.liveThread(pid), p.lineage(pid), false
		// The comparison comes first, because an exec after the measurement would hide that it was the parent's.
		if _, measured := slices.BinarySearch(pids, process.parent); measured && process.beforeExec {
			same, err := shareResource(threadID(dir), threadID(p.liveThread(process.parent)), kcmpVM)
			if same {
				continue
			}
			mayShare = err != nil && sinceBoot()-process.started < vforkGrace
		}
		spaces = append(spaces, p.measure(dir, mayShare))
	}
	return spaces
}

func (p Proc) measure(dir string, mayShare bool) addressSpace {
	rollup := p.read(dir, "smaps_rollup")
	if rollup == nil {
		// Init may not inspect a process whose program it cannot read. The resident sizes are an upper bound.
		if mayShare {
			return addressSpace{dir: dir}
		}
		status := p.read(dir, "status")
		return addressSpace{dir, kilobytes(status, "RssAnon:"), kilobytes(status, "RssShmem:")}
	}
	space := addressSpace{dir, kilobytes(rollup, "Pss_Anon:"), kilobytes(rollup, "Pss_Shmem:")}
	if mayShare {
		// Only pages that one address space maps are excused. A child of fork keeps its share of the others,
		// which is at most half of each, or a stream of young children would dilute their parent's memory.
		space.anonymous = min(space.anonymous, kilobytes(rollup, "Anonymous:")-space.anonymous)
	}
	return space
}

func threadID(dir string) int {
	tid, _ := strconv.Atoi(path.Base(dir))
	return tid
}

func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}
