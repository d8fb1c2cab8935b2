package testbed

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/check/live/prober"
)

// world is the stage's file system.
type world struct {
	job     *Job
	program []byte
	// device tells a stand-in from any other file.
	device uint64
	// sockets holds the listener behind each stand-in socket.
	sockets map[string]int
}

// enterWorld swaps the machine's files for the job's. Nothing is written until the
// machine's are out of reach.
func enterWorld(job *Job) (*world, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	borrowed, err := borrow(job.Borrowed)
	if err == nil {
		err = swapRoot()
	}
	if err != nil {
		return nil, err
	}
	unix.Umask(0o022)
	for name, tree := range borrowed {
		if err := attach(tree, name); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", name, err)
		}
	}
	var root unix.Stat_t
	if err := errors.Join(unix.Stat("/", &root), os.MkdirAll(ProberDir, 0o755), os.Mkdir(StateDir, 0o700)); err != nil {
		return nil, err
	}
	// State is the sandbox's own, so it must not pass for a stand-in.
	if err := unix.Mount("state", StateDir, "tmpfs", 0, "mode=0700"); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	w := &world{job: job, program: prober.Program(), device: root.Dev, sockets: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(job.StandIns)) {
		if err := w.make(name); err != nil {
			return nil, fmt.Errorf("making a stand-in for %s: %w", name, err)
		}
	}
	for link, target := range job.Layout.Links {
		if err := os.Symlink(target, link); err != nil {
			return nil, err
		}
	}
	return w, os.WriteFile(ProberPath, w.program, 0o755)
}

// borrow returns read-only mounts of the files, and those that the runner needs as they
// are: /proc, and cgroup v2 for its eBPF programs.
func borrow(files map[string]string) (map[string]int, error) {
	trees := map[string]int{}
	take := func(name, source string, attr uint64) (err error) {
		if trees[name], err = unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE); err == nil {
			err = unix.MountSetattr(trees[name], "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attr})
		}
		if err != nil {
			return fmt.Errorf("borrowing %s: %w", source, err)
		}
		return nil
	}
	err := take("/proc", "/proc", 0)
	for name, source := range files {
		err = errors.Join(err, take(name, source, unix.MOUNT_ATTR_RDONLY))
	}
	for _, directory := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if os.Geteuid() == 0 && unix.Statfs(directory, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return trees, errors.Join(err, take(OwnDir+"/cgroup", directory, 0))
		}
	}
	return trees, err
}

// swapRoot makes an empty file system the root, and drops the machine's.
func swapRoot() error {
	// Any directory will do to mount it on, since this namespace's mounts are its own.
	if err := unix.Mount("stage", "/proc", "tmpfs", 0, "mode=0755"); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := os.Chdir("/proc"); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.Chdir("/")
}

func attach(tree int, name string) error {
	defer unix.Close(tree)
	var stat unix.Stat_t
	err := errors.Join(unix.Fstat(tree, &stat), os.MkdirAll(path.Dir(name), 0o755))
	if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = os.Mkdir(name, 0o755)
	} else if err == nil {
		err = os.WriteFile(name, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// make makes a stand-in, at first or once a probe has removed it.
func (w *world) make(name string) error {
	switch w.job.StandIns[name] {
	case Dir:
		return os.MkdirAll(name, 0o755)
	case File:
		if text, ok := w.job.Texts[name]; ok {
			return os.WriteFile(name, []byte(text), 0o755)
		}
		return os.WriteFile(name, w.program, 0o755)
	case Socket:
		return w.listen(name)
	}
	return nil
}

func (w *world) listen(name string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	w.sockets[name] = fd
	// The whole path may be too long for an address.
	if err := os.Chdir(path.Dir(name)); err != nil {
		return err
	}
	return errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: "./" + path.Base(name)}), unix.Listen(fd, 8), os.Chdir("/"))
}

// visited reports whether a stand-in socket has been connected to since it last was asked.
func (w *world) visited(name string) bool {
	listener, ok := w.sockets[name]
	if !ok {
		return false
	}
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	if err == nil {
		unix.Close(fd)
	}
	return err == nil
}
