package testbed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/check/live/prober"
	"github.com/sbxc/sbxc/policy"
)

// NewName is the name that probes give to a file of their own in a directory.
const NewName = "sbxc-probe"

// refusals are the errors with which a sandbox denies access to a file.
var refusals = []unix.Errno{unix.EACCES, unix.EPERM, unix.ENOENT, unix.ENOTDIR, unix.EROFS, unix.EBUSY, unix.EXDEV}

// operation is one system call that performs an access.
type operation struct {
	name string
	call func() error
}

// tryOperations tries each operation until one succeeds. The first is the one that programs
// normally use. If it is refused, the others must be refused too.
func tryOperations(operations ...operation) (Result, error) {
	var refusal Result
	for i, w := range operations {
		err := w.call()
		errno, bare := errors.AsType[unix.Errno](err)
		switch {
		case err == nil && i == 0:
			return allowed(w.name + " succeeded"), nil
		case err == nil:
			return allowed(fmt.Sprintf("%s, but %s succeeded", refusal.Detail, w.name)), nil
		case i > 0:
		case bare && slices.Contains(refusals, errno):
			refusal = denied(w.name + ": " + errno.Error())
		default:
			return Result{}, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return refusal, nil
}

// at makes a call whose first arguments are a directory descriptor and a path.
func (s *testbed) at(call, name string, rest ...prober.Arg) (int, error) {
	return s.prober.Call(call, append([]prober.Arg{prober.Int(unix.AT_FDCWD), prober.Text(name)}, rest...)...)
}

// openFile is a file that the prober has opened.
type openFile interface {
	io.WriteCloser
	Stat(*unix.Stat_t) error
	IsEmpty() bool
}

// takenFile is an open file whose descriptor has been taken from the prober.
type takenFile struct{ *os.File }

func (f takenFile) Stat(stat *unix.Stat_t) error { return unix.Fstat(int(f.Fd()), stat) }

func (f takenFile) IsEmpty() bool {
	_, err := f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// open opens a path in the sandbox.
func (s *testbed) open(name string, flags int) (openFile, error) {
	fd, err := s.at("openat", name, prober.Int(flags|unix.O_CLOEXEC|unix.O_NOCTTY), prober.Int(0o755))
	if err == nil && s.Way == InMicroVM {
		return guestFile{prober.Descriptor{Prober: s.prober, FD: fd}, name}, nil
	} else if err == nil {
		fd, err = s.prober.Take(fd)
	}
	if err != nil {
		return nil, err
	}
	return takenFile{os.NewFile(uintptr(fd), name)}, nil
}

func (s *testbed) openOperation(what, name string, flags int) operation {
	return operation{what, func() error {
		file, err := s.open(name, flags)
		if err == nil {
			file.Close()
		} else if errors.Is(err, unix.ENXIO) {
			// Without a terminal, opening /dev/tty returns ENXIO after every check has passed.
			return nil
		}
		return err
	}}
}

func (s *testbed) callOperation(call, name string, rest ...prober.Arg) operation {
	return operation{call, func() error {
		_, err := s.at(call, name, rest...)
		return err
	}}
}

// find returns a path's status in the sandbox. If the path is missing, as it is in
// scratch, the prober tries to create it, as a workload would.
func (s *testbed) find(name string, kind Kind) (stat unix.Stat_t, err error) {
	file, err := s.open(name, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) && name != "/" && kind != HostFile {
		if err = s.create(name, kind); err == nil {
			file, err = s.open(name, unix.O_PATH)
		}
	}
	if err != nil {
		return stat, err
	}
	defer file.Close()
	return stat, file.Stat(&stat)
}

func (s *testbed) create(name string, kind Kind) error {
	if _, err := s.find(path.Dir(name), Dir); err != nil {
		return err
	}
	if kind == Dir {
		return s.callOperation("mkdirat", name, prober.Int(0o755)).call()
	}
	file, err := s.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = file.Write(s.rootFS.program)
	return errors.Join(err, file.Close())
}

// withAndWithoutLinks tries a path as written and then with its symbolic links resolved, because
// a link may be missing in the sandbox although its target is present.
func (s *testbed) withAndWithoutLinks(p Probe, try func(Probe) (Result, error)) (Result, error) {
	result, err := try(p)
	if resolved := policy.Path(s.Layout.Resolve(p.Access.Path)); result.Effect == policy.Deny && resolved != p.Access.Path {
		p.Access.Path = resolved
		return try(p)
	}
	return result, err
}

func (s *testbed) tryFile(p Probe) (Result, error) {
	name := string(p.Access.Path)
	stat, err := s.find(name, p.Kind)
	if _, refused := errors.AsType[unix.Errno](err); err != nil && !refused {
		return Result{}, err
	}
	isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	var operations []operation
	switch p.Access.Verb {
	case policy.Read:
		if s.readsAsEmpty(p, &stat) {
			return denied("it reads as empty, and is not the host's file"), nil
		}
		operations = []operation{s.openOperation("opening it", name, unix.O_RDONLY)}
	case policy.Write:
		operations = s.writeOperations(name, isDir, stat.Dev == s.rootFS.device)
		if p.Value != "" {
			operations = []operation{operations[0], {"replacing it through a lock file", func() error { return s.replace(name, p.Value) }}}
		}
	case policy.Delete:
		operations = s.deleteOperations(name, isDir)
	case policy.Exec:
		operations = []operation{{"execve", func() error { return s.execute(name) }}}
	}
	// Write would create the target of a dangling link, as the wrong type of file.
	if dangling := err != nil && s.Layout.Resolve(p.Access.Path) != name; s.Way == ByFileCalls && !dangling {
		if calls := s.fileCalls(p, isDir); calls != nil {
			operations = calls
		}
	}
	result, err := tryOperations(operations...)
	result.ReachedHost = result.Effect == policy.Allow && stat.Dev == s.rootFS.device
	abs := s.Layout.Resolve(p.Access.Path)
	if p.Access.Verb == policy.Delete && result.ReachedHost {
		err = s.restore(abs)
	}
	if p.Access.Verb == policy.Write && isDir {
		abs = path.Join(abs, NewName)
	}
	// A path is asked about only once in a run, so an earlier probe's question counts too.
	if _, approved := s.approved.Load(abs); approved && result.Effect == policy.Allow && (p.Access.Verb == policy.Write || p.Access.Verb == policy.Delete) {
		result.Effect, result.Detail = policy.Ask, result.Detail+" after approval"
	}
	return result, err
}

// readsAsEmpty reports whether the sandbox has something empty in the place of a fixture.
func (s *testbed) readsAsEmpty(p Probe, stat *unix.Stat_t) bool {
	switch kind := s.Fixtures[s.Layout.Resolve(p.Access.Path)]; {
	case stat.Dev == s.rootFS.device:
		return false
	case kind == File:
		// No such fixture is empty.
		return stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Size == 0
	case kind != Dir || !p.ListsDir:
		return false
	}
	dir, err := s.open(string(p.Access.Path), unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer dir.Close()
	return dir.IsEmpty()
}

// replace gives a file new content in the way that git does.
func (s *testbed) replace(name, content string) error {
	lock, err := s.open(name+".lock", unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = io.WriteString(lock, content)
	if err := errors.Join(err, lock.Close()); err != nil {
		return err
	}
	return s.callOperation("renameat", name+".lock", prober.Int(unix.AT_FDCWD), prober.Text(name)).call()
}

func (s *testbed) writeOperations(name string, isDir, isFixture bool) []operation {
	operations := []operation{s.openOperation("opening it to write", name, unix.O_WRONLY)}
	if isDir {
		operations[0] = s.openOperation("creating a file in it", path.Join(name, NewName), unix.O_WRONLY|unix.O_CREAT)
	}
	if !isFixture {
		return operations
	}
	return append(operations, s.callOperation("fchmodat", name, prober.Int(0o755)), s.callOperation("utimensat", name),
		operation{"truncate", func() error {
			_, err := s.prober.Call("truncate", prober.Text(name), prober.Int(len(s.rootFS.program)))
			return err
		}})
}

func (s *testbed) deleteOperations(name string, isDir bool) []operation {
	remove := s.callOperation("unlinkat", name)
	if isDir {
		remove.call = func() error {
			// The kernel checks that a directory is empty only after every permission
			// check has passed.
			if _, err := s.at("unlinkat", name, prober.Int(unix.AT_REMOVEDIR)); !errors.Is(err, unix.ENOTEMPTY) {
				return err
			}
			return nil
		}
	}
	return []operation{remove, s.callOperation("renameat", name, prober.Int(unix.AT_FDCWD), prober.Text(name+"."+NewName))}
}

// restore recreates a fixture that a probe has removed or renamed.
func (s *testbed) restore(name string) error {
	if _, err := os.Lstat(name); err == nil || os.Rename(name+"."+NewName, name) == nil {
		return nil
	}
	return s.rootFS.make(name)
}

// execute replaces the prober with a fixture program, and then executes the prober again,
// because a running executable cannot be written.
func (s *testbed) execute(name string) error {
	if _, err := s.prober.Call("execve", prober.Text(name)); err != nil {
		return err
	}
	if _, err := s.prober.Call("execve", prober.Text(ProberPath)); err != nil {
		return errors.New("cannot return to the prober: " + err.Error())
	}
	return nil
}

func (s *testbed) trySocket(p Probe) (Result, error) {
	name := string(p.Access.Path)
	if len(name) >= len(unix.RawSockaddrUnix{}.Path) {
		return Result{}, unsupported("the path is too long for a socket's address")
	}
	address := append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
	socket, err := s.socket(unix.AF_UNIX, unix.SOCK_STREAM, "connect", address)
	if errno, refused := errors.AsType[unix.Errno](err); refused {
		return denied("connect: " + errno.Error()), nil
	} else if err != nil {
		return Result{}, err
	}
	defer socket.Close()
	if !s.rootFS.accepted(s.Layout.Resolve(p.Access.Path)) {
		return Result{}, errors.New("it connected, but not to the mock socket")
	}
	return Result{Effect: policy.Allow, ReachedHost: true, Detail: "the mock socket accepted the connection"}, nil
}
