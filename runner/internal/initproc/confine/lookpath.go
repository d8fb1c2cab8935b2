package confine

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// LookPath finds the command on the workload's PATH, in the sandbox's file tree.
func (w *Workload) LookPath() (string, error) {
	name := w.Args[0]
	isPath := strings.Contains(name, "/")
	dirs := []string{""}
	if !isPath {
		dirs = nil
		for _, variable := range w.Env {
			if list, ok := strings.CutPrefix(variable, "PATH="); ok {
				dirs = strings.Split(list, ":")
			}
		}
	}
	for _, dir := range dirs {
		program := name
		if dir != "" {
			program = path.Join(dir, name)
		}
		abs := program
		if !path.IsAbs(abs) {
			abs = w.Dir + "/" + program
		}
		if stat, ok := w.stat(abs); ok && (isPath || stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0) {
			return program, nil
		}
	}
	return "", &protocol.Failure{Stage: protocol.StageLookup, Message: name + " was not found"}
}

// stat follows no link of /proc for a session's command, whose caller must not learn what init's descriptors lead to.
func (w *Workload) stat(name string) (stat unix.Stat_t, ok bool) {
	if !w.InSession {
		return stat, unix.Stat(name, &stat) == nil
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		// gVisor has no openat2.
		return stat, errors.Is(err, unix.ENOSYS) && unix.Stat(name, &stat) == nil
	}
	defer unix.Close(fd)
	return stat, unix.Fstat(fd, &stat) == nil
}

func (w *Workload) hasDirectory() bool {
	stat, ok := w.stat(w.Dir)
	return ok && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
