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

// rootFS is the testbed's file system.
type rootFS struct {
	job     *Job
	program []byte
	// device is the tmpfs's device number, which distinguishes a fixture from any other file.
	device uint64
	// sockets has the listening descriptor of each mock socket.
	sockets map[string]int
}

// enterRootFS replaces the host's file system with the job's fixtures. It writes nothing
// until the host's files are unreachable.
func enterRootFS(job *Job) (*rootFS, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	hostMounts, err := cloneHostMounts(job.HostFiles)
	if err == nil {
		err = pivotToTmpfs()
	}
	if err != nil {
		return nil, err
	}
	if unix.Umask(0o022); job.Way == InMicroVM {
		if err := skipInodes(); err != nil {
			return nil, err
		}
	}
	for name, tree := range hostMounts {
		if err := attach(tree, name); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", name, err)
		}
	}
	var root unix.Stat_t
	if err := errors.Join(unix.Stat("/", &root), os.MkdirAll(ProberDir, 0o755), os.Mkdir(StateDir, 0o700)); err != nil {
		return nil, err
	}
	// State is private to the sandbox, so it needs a different device from the fixtures.
	if err := unix.Mount("state", StateDir, "tmpfs", 0, "mode=0700"); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	w := &rootFS{job: job, program: prober.Program(), device: root.Dev, sockets: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(job.Fixtures)) {
		if err := w.make(name); err != nil {
			return nil, fmt.Errorf("creating the fixture %s: %w", name, err)
		}
	}
	for link, target := range job.Layout.Links {
		if err := os.Symlink(target, link); err != nil {
			return nil, err
		}
	}
	return w, os.WriteFile(ProberPath, w.program, 0o755)
}

// cloneHostMounts returns detached mounts: the files read-only, and unchanged copies of what the
// runner needs, which is /proc, and cgroup v2 for its eBPF programs.
func cloneHostMounts(files map[string]string) (map[string]int, error) {
	trees := map[string]int{}
	take := func(name, source string, attr uint64) (err error) {
		if trees[name], err = unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE); err == nil {
			err = unix.MountSetattr(trees[name], "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attr})
		}
		if err != nil {
			return fmt.Errorf("cloning the mount of %s: %w", source, err)
		}
		return nil
	}
	err := take("/proc", "/proc", 0)
	for name, source := range files {
		err = errors.Join(err, take(name, source, unix.MOUNT_ATTR_RDONLY))
	}
	for _, dir := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if os.Geteuid() == 0 && unix.Statfs(dir, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return trees, errors.Join(err, take(OwnDir+"/cgroup", dir, 0))
		}
	}
	return trees, err
}

// pivotToTmpfs makes an empty tmpfs the root, and detaches the host's root.
func pivotToTmpfs() error {
	// Any directory will do as the mount point, because this namespace's mounts are private.
	if err := unix.Mount("testbed", "/proc", "tmpfs", 0, "mode=0755"); err != nil {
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

// make creates a fixture, at the start or after a probe has removed it.
func (w *rootFS) make(name string) error {
	switch w.job.Fixtures[name] {
	case Dir:
		return os.MkdirAll(name, 0o755)
	case File:
		if text, ok := w.job.Contents[name]; ok {
			return os.WriteFile(name, []byte(text), 0o755)
		}
		return os.WriteFile(name, w.program, 0o755)
	case Socket:
		return w.listen(name)
	}
	return nil
}

func (w *rootFS) listen(name string) error {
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

// accepted reports whether a mock socket has received a connection since the last call.
func (w *rootFS) accepted(name string) bool {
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
