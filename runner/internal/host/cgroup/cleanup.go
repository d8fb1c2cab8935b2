package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A sandbox's cgroup is named sbxc-NAMESPACE-PID-RANDOM, with the pid namespace and the pid of
// its supervisor. That lets a later run find the cgroups that a dead supervisor left.
var namePrefix = sync.OnceValue(func() string {
	var namespace unix.Stat_t
	// If this fails the inode is zero, and all such supervisors count as one namespace.
	_ = unix.Stat("/proc/self/ns/pid", &namespace)
	return fmt.Sprintf("sbxc-%x-", namespace.Ino)
})

func makeDir(parent string) (*Dir, error) {
	dir := fmt.Sprintf("%s/%s%d-%x", parent, namePrefix(), os.Getpid(), rand.Uint32())
	if err := unix.Mkdir(dir, 0o755); err != nil {
		return nil, &fs.PathError{Op: "create cgroup", Path: dir, Err: err}
	}
	return &Dir{Path: dir, FD: -1}, nil
}

// RemoveStale removes those siblings of the group's cgroups whose supervisors are dead.
func (g *Group) RemoveStale() {
	for _, dir := range g.dirs() {
		parent := dir.Path[:strings.LastIndexByte(dir.Path, '/')]
		file, err := os.Open(parent)
		if err != nil {
			continue
		}
		names, _ := file.Readdirnames(-1)
		file.Close()
		for _, name := range names {
			rest, ours := strings.CutPrefix(name, namePrefix())
			number, _, _ := strings.Cut(rest, "-")
			if pid, err := strconv.Atoi(number); ours && err == nil && pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
				// This fails while a process is still exiting. The next run tries again.
				_ = unix.Rmdir(parent + "/" + name)
			}
		}
	}
}

// Remove removes the cgroups, once their processes have ended.
func (g *Group) Remove() error {
	g.oomEvent.close()
	for _, fd := range g.events {
		unix.Close(fd)
	}
	var errs []error
	for _, dir := range g.dirs() {
		if dir.FD >= 0 {
			unix.Close(dir.FD)
		}
		// A process stays in its cgroup for a moment after it has been reaped.
		err := unix.Rmdir(dir.Path)
		for pause := 50 * time.Microsecond; errors.Is(err, unix.EBUSY) && pause < 2*time.Second; pause *= 2 {
			time.Sleep(pause)
			err = unix.Rmdir(dir.Path)
		}
		// systemd removes a scope, with all beneath it, when its last process ends.
		if err != nil && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, &fs.PathError{Op: "remove cgroup", Path: dir.Path, Err: err})
		}
	}
	g.Unified, g.V1, g.oomEvent, g.events = nil, nil, nil, nil
	return errors.Join(errs...)
}
