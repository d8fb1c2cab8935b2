package watchdog

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Proc is a descriptor of the sandbox's own /proc, in which init is process 1.
type Proc int

// Workload lists the pids of every process except init, in ascending order.
func (p Proc) Workload() []int {
	pids, _ := p.numbers(".")
	// gVisor lists a process that is reaped meanwhile as 0, which to kill(2) means the caller's own group.
	return slices.DeleteFunc(pids, func(pid int) bool { return pid <= 1 })
}

// numbers lists the entries of a directory whose names are numbers.
func (p Proc) numbers(name string) (numbers []int, err error) {
	fd, err := unix.Openat(int(p), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		if name[0] <= '9' {
			if number, err := strconv.Atoi(name); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers, err
}

// threads lists a process's thread ids, or none if it has exited.
func (p Proc) threads(pid int) []int {
	tids, _ := p.numbers(strconv.Itoa(pid) + "/task")
	return tids
}

func threadDir(pid, tid int) string { return strconv.Itoa(pid) + "/task/" + strconv.Itoa(tid) }

// liveThread returns a directory that shows a process's memory. The process's own shows none once the
// main thread has exited, though other threads may go on.
func (p Proc) liveThread(pid int) string {
	dir := strconv.Itoa(pid)
	if p.stat(dir).resident == 0 {
		for _, tid := range p.threads(pid) {
			if thread := threadDir(pid, tid); p.stat(thread).resident > 0 {
				return thread
			}
		}
	}
	return dir
}

// SignalAll signals every process of the workload, starting with the highest pid.
func (p Proc) SignalAll(signal unix.Signal) {
	pids := p.Workload()
	for i := len(pids) - 1; i >= 0; i-- {
		// This fails only for a process that has just exited.
		_ = unix.Kill(pids[i], signal)
	}
}

// read returns a small file from the directory of a process or a thread, or nil if that has exited.
func (p Proc) read(dir, name string) []byte {
	fd, err := unix.Openat(int(p), dir+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	buffer := make([]byte, 2048)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

// kilobytes returns, in bytes, the size that follows a label in a file of /proc.
func kilobytes(text []byte, label string) int64 {
	_, rest, _ := bytes.Cut(text, []byte(label))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	value, _ := strconv.ParseInt(string(bytes.Trim(line, " \tkB")), 10, 64)
	return value << 10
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

func (p Proc) sample(pid int) sample {
	s := p.stat(strconv.Itoa(pid))
	if s.resident == 0 && s.threads > 1 {
		s.resident = p.stat(p.liveThread(pid)).resident
	}
	return s
}

func (p Proc) stat(dir string) sample {
	field := p.statFields(dir)
	return sample{
		threads: field(20), resident: field(24) * int64(os.Getpagesize()),
		own: time.Duration(field(14)+field(15)) * clockTick, reaped: time.Duration(field(16)+field(17)) * clockTick,
	}
}

// lineage says where a process comes from.
type lineage struct {
	parent int
	// started is measured from the boot.
	started    time.Duration
	beforeExec bool
}

func (p Proc) lineage(pid int) lineage {
	const forkNoExec = 0x40 // PF_FORKNOEXEC
	field := p.statFields(strconv.Itoa(pid))
	return lineage{parent: int(field(4)), started: time.Duration(field(22)) * clockTick, beforeExec: field(9)&forkNoExec != 0}
}

// statFields returns the fields by their numbers in proc_pid_stat(5). All are 0 for a process that has exited.
func (p Proc) statFields(dir string) func(number int) int64 {
	stat := p.read(dir, "stat")
	// Field 2 is the command name, which may contain any character, so parse from its closing parenthesis.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	return func(number int) (value int64) {
		if number-3 < len(fields) {
			value, _ = strconv.ParseInt(string(fields[number-3]), 10, 64)
		}
		return value
	}
}

// KCMP_VM and KCMP_FILES of kcmp(2).
const kcmpVM, kcmpFiles = 1, 2

// shareResource reports whether two threads have one address space, or one descriptor table. It fails
// without CONFIG_KCMP, under a seccomp filter that refuses the call, and for a thread that init may not inspect.
func shareResource(a, b int, resource uintptr) (bool, error) {
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), resource, 0, 0, 0)
	if errno != 0 {
		return false, errno
	}
	return order == 0, nil
}
