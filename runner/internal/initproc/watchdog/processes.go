package watchdog

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Proc is a descriptor of the sandbox's own /proc, in which init is process 1.
type Proc int

// Workload lists the pids of every process except init.
func (p Proc) Workload() []int {
	fd, err := unix.Openat(int(p), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	dir := os.NewFile(uintptr(fd), "/proc")
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	var pids []int
	for _, name := range names {
		if name[0] <= '9' && name != "1" {
			if pid, err := strconv.Atoi(name); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// SignalAll signals every process of the workload, starting with the highest pid.
func (p Proc) SignalAll(signal unix.Signal) {
	pids := p.Workload()
	for i := len(pids) - 1; i >= 0; i-- {
		// This fails only for a process that has just exited.
		_ = unix.Kill(pids[i], signal)
	}
}

// read returns a small file from a process's /proc directory, or nil if the process has
// exited.
func (p Proc) read(pid int, name string) []byte {
	fd, err := unix.Openat(int(p), strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	buffer := make([]byte, 2048)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

// Field returns the number that follows a label in a file of a process's /proc directory.
func (p Proc) Field(pid int, name, label string) int64 {
	_, rest, _ := bytes.Cut(p.read(pid, name), []byte(label))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	value, _ := strconv.ParseInt(string(bytes.Trim(line, " \tkB")), 10, 64)
	return value
}

// clockTick is the unit of the times in /proc/PID/stat, on every architecture that sbxc runs
// on.
const clockTick = 10 * time.Millisecond

type sample struct {
	threads, resident int64
	// own is the CPU time of the process, and reaped that of the children that it has waited
	// for.
	own, reaped time.Duration
}

func (p Proc) sample(pid int) (s sample) {
	stat := p.read(pid, "stat")
	// Field 2 is the command name, which may contain any character, so parse from its closing
	// parenthesis. Fields are numbered as in proc_pid_stat(5).
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 22 {
		return s
	}
	field := func(number int) int64 {
		value, _ := strconv.ParseInt(string(fields[number-3]), 10, 64)
		return value
	}
	return sample{
		threads: field(20), resident: field(24) * int64(os.Getpagesize()),
		own: time.Duration(field(14)+field(15)) * clockTick, reaped: time.Duration(field(16)+field(17)) * clockTick,
	}
}
