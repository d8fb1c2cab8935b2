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

// A sandbox's cgroup is named sbxc-NAMESPACE-PID-RANDOM after its supervisor, so a
// later run can tell what a dead one left.
var namePrefix = sync.OnceValue(func() string {
	var namespace unix.Stat_t
	// Without the number, all supervisors pass for one namespace's.
	_ = unix.Stat("/proc/self/ns/pid", &namespace)
	return fmt.Sprintf("sbxc-%x-", namespace.Ino)
})

func makeDir(parent string) (*Dir, error) {
	directory := fmt.Sprintf("%s/%s%d-%x", parent, namePrefix(), os.Getpid(), rand.Uint32())
	if err := unix.Mkdir(directory, 0o755); err != nil {
		return nil, &fs.PathError{Op: "make cgroup", Path: directory, Err: err}
	}
	return &Dir{Path: directory, FD: -1}, nil
}

// Sweep removes the cgroups beside the group's own whose supervisors are dead.
func (g *Group) Sweep() {
	for _, directory := range g.directories() {
		parent := directory.Path[:strings.LastIndexByte(directory.Path, '/')]
		dir, err := os.Open(parent)
		if err != nil {
			continue
		}
		names, _ := dir.Readdirnames(-1)
		dir.Close()
		for _, name := range names {
			rest, ours := strings.CutPrefix(name, namePrefix())
			number, _, _ := strings.Cut(rest, "-")
			if pid, err := strconv.Atoi(number); ours && err == nil && pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
				// One that still holds a dying process is left to the next run.
				_ = unix.Rmdir(parent + "/" + name)
			}
		}
	}
}

// Remove removes the cgroups, once their processes have ended.
func (g *Group) Remove() error {
	var errs []error
	for _, directory := range g.directories() {
		if directory.FD >= 0 {
			unix.Close(directory.FD)
		}
		// A process stays in its cgroup for a moment after it has been reaped.
		err := unix.Rmdir(directory.Path)
		for pause := 50 * time.Microsecond; errors.Is(err, unix.EBUSY) && pause < 2*time.Second; pause *= 2 {
			time.Sleep(pause)
			err = unix.Rmdir(directory.Path)
		}
		// systemd removes a scope, with all beneath it, when its last process ends.
		if err != nil && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, &fs.PathError{Op: "remove cgroup", Path: directory.Path, Err: err})
		}
	}
	g.Unified, g.V1 = nil, nil
	return errors.Join(errs...)
}
