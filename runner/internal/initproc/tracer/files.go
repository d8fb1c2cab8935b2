package tracer

import (
	"bytes"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	// keptSightings bounds init's memory. Past it a success may be reported again.
	keptSightings = 100_000
	// maxInterpreters is the kernel's bound on scripts that start scripts.
	maxInterpreters = 5
)

// sighting is a use of an absolute path, as the workload spelt it.
type sighting struct {
	verb  policy.Verb
	flags protocol.AccessFlags
	path  string
}

func (t *Tracer) isNew(s sighting) bool {
	if t.seen == nil || t.seen[s] {
		return false
	}
	if len(t.seen) >= keptSightings {
		clear(t.seen)
	}
	t.seen[s] = true
	return true
}

// file reports a use of a path. Init sees the same tree as the workload.
func (t *Tracer) file(s sighting, errno syscall.Errno) {
	if s.path == "" || errno == 0 && !t.isNew(s) {
		return
	}
	at := new(hostpath.Resolver).Reach(s.path, s.flags.Has(protocol.OnLink))
	// A directory or a link that is only looked at lies on the way to something else.
	if errno == 0 && s.flags.Has(protocol.Looks) && at.Type != unix.S_IFREG {
		return
	}
	traced := &protocol.Traced{Verb: s.verb, Errno: errno, Path: []byte(at.Path), AccessFlags: s.flags, Dir: at.IsFolder() || s.flags.Has(protocol.MakesDir)}
	// After a link, .. does not undo the name before it.
	if spelt := path.Clean(s.path); spelt != at.Path && !strings.Contains(s.path+"/", "/../") {
		traced.Spelt = []byte(spelt)
	}
	t.report(traced)
}

// tried reports a program, and the interpreters that the kernel opens for a script.
func (t *Tracer) tried(tid int, program string, errno syscall.Errno) {
	for i := 0; program != "" && i <= maxInterpreters; i++ {
		t.file(sighting{verb: policy.Exec, path: program}, errno)
		if program = interpreterOf(program); program != "" {
			program = t.locate(tid, unix.AT_FDCWD, program)
		}
	}
}

// started reports a program that has just been loaded, with its dynamic loader.
func (t *Tracer) started(tid int, program string) {
	if t.seen == nil {
		return
	}
	t.tried(tid, program, 0)
	fd, err := unix.Openat(t.proc, strconv.Itoa(tid)+"/maps", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	file := os.NewFile(uintptr(fd), "maps")
	defer file.Close()
	mappings, _ := io.ReadAll(file)
	for line := range strings.Lines(string(mappings)) {
		if i := strings.IndexByte(line, '/'); i >= 0 {
			t.file(sighting{policy.Exec, protocol.Maps, named(strings.TrimSuffix(line[i:], "\n"))}, 0)
		}
	}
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

// pathOf returns the absolute path of an operand, or nothing if it has none.
func (t *Tracer) pathOf(c *call, o operand) string {
	dir, name := unix.AT_FDCWD, ""
	if o.dir != none {
		dir = int(int32(c.args[o.dir]))
	}
	if o.path != none {
		name = readString(c.tid, c.args[o.path])
	}
	// Without a name a call acts on the descriptor, which tells nothing new of a look.
	if name == "" && (dir == unix.AT_FDCWD || o.flags.Has(protocol.Looks)) {
		return ""
	}
	return t.locate(c.tid, dir, name)
}

// locate makes a name absolute, from a descriptor or the working directory of a thread.
func (t *Tracer) locate(tid, dir int, name string) string {
	if path.IsAbs(name) {
		return name
	}
	link := strconv.Itoa(tid) + "/cwd"
	if dir != unix.AT_FDCWD {
		link = strconv.Itoa(tid) + "/fd/" + strconv.Itoa(dir)
	}
	target := make([]byte, unix.PathMax)
	n, _ := unix.Readlinkat(t.proc, link, target)
	if base := named(string(target[:max(n, 0)])); base == "" || name == "" {
		return base
	}
	return string(target[:n]) + "/" + name
}

// named returns what /proc calls a file, if that is a path that leads to it.
func named(text string) string {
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

// readMemory returns as much as is mapped. It is for sizes up to a page.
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
