package testbed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/check/live/prober"
	"github.com/sbxc/sbxc/policy"
)

// NewName is the name that probes give to a file of their own in a directory.
const NewName = "sbxc-probe"

// refusals are the errors by which a sandbox denies a file.
var refusals = []unix.Errno{unix.EACCES, unix.EPERM, unix.ENOENT, unix.ENOTDIR, unix.EROFS, unix.EBUSY, unix.EXDEV}

// way is one call that does what an access names.
type way struct {
	name string
	call func() error
}

// firstWay tries each way. The first is what programs do; if it is refused, the
// others must be too.
func firstWay(ways ...way) (Answer, error) {
	var refusal Answer
	for i, w := range ways {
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
			return Answer{}, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return refusal, nil
}

// at makes a call whose first arguments are a directory's descriptor and a path.
func (s *stage) at(call, name string, rest ...prober.Arg) (int, error) {
	return s.prober.Call(call, append([]prober.Arg{prober.Int(unix.AT_FDCWD), prober.Text(name)}, rest...)...)
}

// open opens a path in the sandbox, and returns the open file.
func (s *stage) open(name string, flags int) (*os.File, error) {
	fd, err := s.at("openat", name, prober.Int(flags|unix.O_CLOEXEC|unix.O_NOCTTY), prober.Int(0o755))
	if err == nil {
		fd, err = s.prober.Take(fd)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (s *stage) opening(what, name string, flags int) way {
	return way{what, func() error {
		file, err := s.open(name, flags)
		if err == nil {
			file.Close()
		} else if errors.Is(err, unix.ENXIO) {
			// Without a terminal /dev/tty says this once every check is passed.
			return nil
		}
		return err
	}}
}

func (s *stage) calling(call, name string, rest ...prober.Arg) way {
	return way{call, func() error {
		_, err := s.at(call, name, rest...)
		return err
	}}
}

// find says what a path is in the sandbox. If it is missing, as in scratch, the
// prober makes it where it can, as a workload would.
func (s *stage) find(name string, kind Kind) (stat unix.Stat_t, err error) {
	file, err := s.open(name, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) && name != "/" && kind != Real {
		if err = s.create(name, kind); err == nil {
			file, err = s.open(name, unix.O_PATH)
		}
	}
	if err != nil {
		return stat, err
	}
	defer file.Close()
	return stat, unix.Fstat(int(file.Fd()), &stat)
}

func (s *stage) create(name string, kind Kind) error {
	if _, err := s.find(path.Dir(name), Dir); err != nil {
		return err
	}
	if kind == Dir {
		return s.calling("mkdirat", name, prober.Int(0o755)).call()
	}
	file, err := s.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = file.Write(s.world.program)
	return errors.Join(err, file.Close())
}

// byEitherName tries a path as it is spelt and then without its links, which may be
// missing in the sandbox although their target is not.
func (s *stage) byEitherName(p Probe, try func(Probe) (Answer, error)) (Answer, error) {
	answer, err := try(p)
	if plain := policy.Path(s.Layout.Resolve(p.Access.Path)); answer.Effect == policy.Deny && plain != p.Access.Path {
		p.Access.Path = plain
		return try(p)
	}
	return answer, err
}

func (s *stage) tryFile(p Probe) (Answer, error) {
	name := string(p.Access.Path)
	stat, err := s.find(name, p.Kind)
	if _, refused := errors.AsType[unix.Errno](err); err != nil && !refused {
		return Answer{}, err
	}
	directory := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	var ways []way
	switch p.Access.Verb {
	case policy.Read:
		ways = []way{s.opening("opening it", name, unix.O_RDONLY)}
	case policy.Write:
		ways = s.writing(name, directory, stat.Dev == s.world.device)
	case policy.Delete:
		ways = s.deleting(name, directory)
	case policy.Exec:
		ways = []way{{"execve", func() error { return s.execute(name) }}}
	}
	answer, err := firstWay(ways...)
	answer.Outside = answer.Effect == policy.Allow && stat.Dev == s.world.device
	if p.Access.Verb == policy.Delete && answer.Outside {
		err = s.restore(s.Layout.Resolve(p.Access.Path))
	}
	return answer, err
}

func (s *stage) writing(name string, directory, standIn bool) []way {
	ways := []way{s.opening("opening it to write", name, unix.O_WRONLY)}
	if directory {
		ways[0] = s.opening("making a file in it", path.Join(name, NewName), unix.O_WRONLY|unix.O_CREAT)
	}
	if !standIn {
		return ways
	}
	return append(ways, s.calling("fchmodat", name, prober.Int(0o755)), s.calling("utimensat", name),
		way{"truncate", func() error {
			_, err := s.prober.Call("truncate", prober.Text(name), prober.Int(len(s.world.program)))
			return err
		}})
}

func (s *stage) deleting(name string, directory bool) []way {
	remove := s.calling("unlinkat", name)
	if directory {
		remove.call = func() error {
			// The kernel looks inside a directory only once every check is passed.
			if _, err := s.at("unlinkat", name, prober.Int(unix.AT_REMOVEDIR)); !errors.Is(err, unix.ENOTEMPTY) {
				return err
			}
			return nil
		}
	}
	return []way{remove, s.calling("renameat", name, prober.Int(unix.AT_FDCWD), prober.Text(name+"."+NewName))}
}

// restore puts back a stand-in that a probe has removed or renamed.
func (s *stage) restore(name string) error {
	if _, err := os.Lstat(name); err == nil || os.Rename(name+"."+NewName, name) == nil {
		return nil
	}
	return s.world.make(name)
}

// execute starts a stand-in in the prober's place, and then the prober again, since a
// file that is running cannot be written.
func (s *stage) execute(name string) error {
	if _, err := s.prober.Call("execve", prober.Text(name)); err != nil {
		return err
	}
	if _, err := s.prober.Call("execve", prober.Text(ProberPath)); err != nil {
		return errors.New("cannot return to the prober: " + err.Error())
	}
	return nil
}

func (s *stage) trySocket(p Probe) (Answer, error) {
	name := string(p.Access.Path)
	if len(name) >= len(unix.RawSockaddrUnix{}.Path) {
		return Answer{}, impossible("the path is too long for a socket's address")
	}
	address := append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
	socket, err := s.socket(unix.AF_UNIX, unix.SOCK_STREAM, "connect", address)
	if errno, refused := errors.AsType[unix.Errno](err); refused {
		return denied("connect: " + errno.Error()), nil
	} else if err != nil {
		return Answer{}, err
	}
	defer socket.Close()
	if !s.world.visited(s.Layout.Resolve(p.Access.Path)) {
		return Answer{}, errors.New("it connected, but not to the stand-in")
	}
	return Answer{Effect: policy.Allow, Outside: true, Detail: "the stand-in socket was reached"}, nil
}
