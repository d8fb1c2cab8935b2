package testbed

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Way is how a job's accesses enter the sandbox.
type Way string

// With ByFileCalls, the accesses that no file call can make are tried as with ByExec. InMicroVM is a run under software
// emulation, in which system calls and Unix sockets cannot be tried.
const (
	ByRun       Way = ""
	ByExec      Way = "exec"
	ByFileCalls Way = "files"
	InMicroVM   Way = "microvm"
)

// startInSession starts the prober as a session's command.
func (s *testbed) startInSession(ctx context.Context, options runner.Options) (wait func() *runner.Result, err error) {
	// The supervisor copies a command's streams, so it keeps using the socket, and the results come from it.
	fd, err := unix.FcntlInt(s.prober.Stream.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	stream := os.NewFile(uintptr(fd), "prober")
	if s.session, err = runner.Open(ctx, s.Bundle, options); err != nil {
		return nil, err
	}
	process, err := s.session.Exec(ctx, runner.Command{Args: []string{ProberPath}, Stdin: stream, Stdout: stream})
	if err != nil {
		return nil, err
	}
	go func() { process.Wait(); _ = unix.Shutdown(fd, unix.SHUT_RDWR) }()
	for _, init := range children(os.Getpid()) {
		for _, pid := range children(init) {
			s.prober.PID = pid
		}
	}
	return s.session.Wait, nil
}

func children(pid int) (pids []int) {
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// fileCalls returns the file calls that perform an access, or nil if there are none.
func (s *testbed) fileCalls(p Probe, isDir bool) []operation {
	name, ctx, files := string(p.Access.Path), context.Background(), s.session.Files()
	needed := []string{"openat", "newfstatat", "getdents64", "close", "mkdirat", "unlinkat", "renameat", "renameat2"}
	// The process that makes the calls has no environment of the workload's.
	if policy.Within(name, "/proc/self") || slices.ContainsFunc(needed, s.prober.Forbids) {
		return nil
	}
	// Each of these errors comes after every check of the sandbox's.
	passed := func(err error, late ...unix.Errno) error {
		if errno, _ := errors.AsType[unix.Errno](err); slices.Contains(late, errno) {
			return nil
		}
		return err
	}
	write := func(name string, content []byte) error {
		return passed(files.Write(ctx, name, bytes.NewReader(content), 0o755), unix.EINVAL, unix.ENXIO)
	}
	switch verb := p.Access.Verb; {
	case verb == policy.Read && isDir:
		return []operation{{"List", func() error { _, err := files.List(ctx, name); return err }}}
	case verb == policy.Read:
		return []operation{{"Read", func() error { return passed(files.Read(ctx, name, io.Discard), unix.EINVAL, unix.ENXIO) }}}
	case verb == policy.Write && p.Value != "":
		return []operation{{"Write and Rename", func() error {
			return errors.Join(write(name+".lock", []byte(p.Value)), files.Rename(ctx, name+".lock", name))
		}}}
	case verb == policy.Write && isDir:
		return []operation{{"Write in it", func() error { return write(path.Join(name, NewName), nil) }}}
	case verb == policy.Write:
		return []operation{{"Write", func() error { return write(name, s.rootFS.program) }}}
	case verb == policy.Delete:
		return []operation{
			{"Remove", func() error { return passed(files.Remove(ctx, name, false), unix.ENOTEMPTY) }},
			{"Rename", func() error { return files.Rename(ctx, name, name+"."+NewName) }},
		}
	}
	return nil
}
