package tracer

import (
	"bytes"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	// maxSeenUses limits init's memory. Beyond it, a successful use may be reported twice.
	maxSeenUses = 100_000
	// maxInterpreters is the kernel's limit on a chain of scripts that are each other's
	// interpreters.
	maxInterpreters = 5
)

// pathUse is one use of an absolute path, with its symbolic links unresolved.
type pathUse struct {
	verb  policy.Verb
	flags protocol.AccessFlags
	path  string
}

func (t *Tracer) isNew(use pathUse) bool {
	if t.seen == nil || t.seen[use] {
		return false
	}
	if len(t.seen) >= maxSeenUses {
		clear(t.seen)
	}
	t.seen[use] = true
	return true
}

// reportPath reports a use of a path. It can resolve the path itself, because init sees the
// same file system as the workload.
func (t *Tracer) reportPath(tid int, use pathUse, errno syscall.Errno) {
	if use.path == "" || errno == 0 && !t.isNew(use) {
		return
	}
	resolved := new(hostpath.Resolver).Reach(use.path, use.flags.Has(protocol.OnLink))
	// A successful stat of a directory or a symbolic link is only a step towards another file.
	if errno == 0 && use.flags.Has(protocol.Looks) && resolved.Type != unix.S_IFREG {
		return
	}
	traced := &protocol.Traced{Verb: use.verb, Errno: errno, Path: []byte(resolved.Path), AccessFlags: use.flags, Dir: resolved.IsDir() || use.flags.Has(protocol.MakesDir)}
	// path.Clean is wrong for a .. that follows a symbolic link, so such a path is left out.
	if given := path.Clean(use.path); given != resolved.Path && !strings.Contains(use.path+"/", "/../") {
		traced.Spelt = []byte(given)
	}
	if errno != 0 && use.flags.Has(protocol.MakesDir) {
		traced.Wanted = []byte(t.wantedBeneath(tid, resolved.Path))
	}
	t.notePath(traced)
	t.report(traced)
}

// reportExec reports an attempt to run a program, and for a script also the interpreters that
// the kernel opens.
func (t *Tracer) reportExec(tid int, program string, errno syscall.Errno) {
	for i := 0; program != "" && i <= maxInterpreters; i++ {
		t.reportPath(tid, pathUse{verb: policy.Exec, path: program}, errno)
		if program = interpreterOf(program); program != "" {
			program = t.absolutePath(tid, unix.AT_FDCWD, program)
		}
	}
}

// reportLoaded reports a program that has just been loaded, and its dynamic loader.
func (t *Tracer) reportLoaded(tid int, program string) {
	if t.seen == nil {
		return
	}
	t.reportExec(tid, program, 0)
	for line := range strings.Lines(t.readProc(tid, "maps")) {
		if i := strings.IndexByte(line, '/'); i >= 0 {
			t.reportPath(tid, pathUse{policy.Exec, protocol.Maps, reachablePath(strings.TrimSuffix(line[i:], "\n"))}, 0)
		}
	}
}

// readProc returns the content of a thread's file in /proc, or "".
func (t *Tracer) readProc(tid int, name string) string {
	content, _ := fileat.ReadFile(t.proc, strconv.Itoa(tid)+"/"+name)
	return string(content)
}

func interpreterOf(script string) string {
	// Opening a device or a FIFO could have an effect.
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	fd, err := unix.Open(script, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	head := make([]byte, 256)
	n, _ := unix.Pread(fd, head, 0)
	line, _, _ := bytes.Cut(head[:max(n, 0)], []byte("\n"))
	if line, ok := bytes.CutPrefix(line, []byte("#!")); ok && len(bytes.Fields(line)) > 0 {
		return string(bytes.Fields(line)[0])
	}
	return ""
}

// pathOf returns the absolute path of an operand, or "" if it has none.
func (t *Tracer) pathOf(c *call, o operand) string {
	dir, name := unix.AT_FDCWD, ""
	if o.dir != noArg {
		dir = int(int32(c.args[o.dir]))
	}
	if o.path != noArg {
		name = readString(c.tid, c.args[o.path])
	}
	// Without a path, the call acts on the descriptor. An fstat of a file that is already open
	// is not a new access.
	if name == "" && (dir == unix.AT_FDCWD || o.flags.Has(protocol.Looks)) {
		return ""
	}
	return t.absolutePath(c.tid, dir, name)
}

// absolutePath resolves a name against a thread's directory descriptor or working directory.
func (t *Tracer) absolutePath(tid, dir int, name string) string {
	if path.IsAbs(name) {
		return name
	}
	link := strconv.Itoa(tid) + "/cwd"
	if dir != unix.AT_FDCWD {
		link = strconv.Itoa(tid) + "/fd/" + strconv.Itoa(dir)
	}
	target, _ := fileat.Readlink(t.proc, link)
	if base := reachablePath(target); base == "" || name == "" {
		return base
	}
	return target + "/" + name
}

// reachablePath returns a file's name from /proc, or "" if the file has no path or was
// deleted.
func reachablePath(text string) string {
	if !path.IsAbs(text) || strings.HasSuffix(text, " (deleted)") {
		return ""
	}
	return text
}

func readString(tid int, address uint64) string {
	// Most names are short, and the page after one may be unmapped.
	for _, size := range [...]int{256, unix.PathMax} {
		if text, _, ended := bytes.Cut(readMemory(tid, address, size), []byte{0}); ended {
			return string(text)
		}
	}
	return ""
}

// readMemory reads up to size bytes of a tracee's memory, and stops at an unmapped page. size
// must not exceed the page size.
func readMemory(tid int, address uint64, size int) []byte {
	if size == 0 {
		return nil
	}
	buffer, page := make([]byte, size), uint64(os.Getpagesize())
	first := min(size, int(page-address%page))
	n, err := unix.ProcessVMReadv(tid, []unix.Iovec{{Base: &buffer[0], Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: first}, {Base: uintptr(address) + uintptr(first), Len: size - first}}, 0)
	if err != nil {
		return nil
	}
	return buffer[:n]
}
