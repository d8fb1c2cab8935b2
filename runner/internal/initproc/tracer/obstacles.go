package tracer

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// This file finds the causes of a failure that one refused path or system call does not show.

const (
	namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	// maxPaths bounds the missing paths that are remembered, and the arguments of each process.
	maxPaths = 16
)

// obstacleOf returns what a finished call has run into, or zero.
func obstacleOf(c *call, f *filter) protocol.Obstacle {
	switch c.errno {
	case 0:
		if c.name == "clone" && c.args[0]&unix.CLONE_UNTRACED != 0 {
			return protocol.UntracedChild
		}
		return 0
	case unix.EMFILE:
		return protocol.OpenFiles
	}
	refused := c.errno == unix.EPERM || c.errno == unix.EACCES
	switch c.name {
	case "clone", "unshare":
		if c.args[0]&namespaceFlags != 0 {
			return protocol.NestedSandbox
		}
	case "mount", "move_mount", "pivot_root", "chroot":
		if refused {
			return protocol.NestedSandbox
		}
	case "ptrace":
		if refused && !f.refuses(c) {
			return protocol.AlreadyTraced
		}
	case "chown", "fchown", "lchown", "fchownat", "setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setgroups":
		// An id that is not mapped gets EINVAL.
		if c.errno == unix.EINVAL || c.errno == unix.EPERM {
			return protocol.OtherID
		}
	case "openat2":
		return protocol.NoOpenat2
	}
	return 0
}

func (t *Tracer) reportObstacle(obstacle protocol.Obstacle) {
	if obstacle != 0 && !t.obstacles[obstacle] {
		t.obstacles[obstacle] = true
		t.report(&protocol.Traced{Obstacle: obstacle})
	}
}

// notePath is told of each use of a path that is reported.
func (t *Tracer) notePath(traced *protocol.Traced) {
	switch abs := string(traced.Path); {
	case traced.Errno == unix.ENOENT:
		t.missing = append(t.missing[max(len(t.missing)-maxPaths+1, 0):], abs)
	case traced.Errno == 0 || traced.Verb != policy.Write || !policy.Within(abs, "/proc") || policy.Within(abs, "/proc/sys"):
	case slices.Contains([]string{"uid_map", "gid_map", "setgroups"}, path.Base(abs)):
		t.reportObstacle(protocol.NestedSandbox)
	default:
		t.reportObstacle(protocol.ProcWrite)
	}
}

// noteArguments remembers the absolute paths among the arguments of a program that has just been loaded. Later
// would be too late: GNU mkdir cuts its argument short in place.
func (t *Tracer) noteArguments(tid int) {
	var paths []string
	for word := range strings.FieldsFuncSeq(t.readProc(tid, "cmdline"), func(c rune) bool { return c == 0 || c == '=' }) {
		if path.IsAbs(word) && len(paths) < maxPaths {
			paths = append(paths, strings.Clone(path.Clean(word)))
		}
	}
	t.arguments[tid] = paths
}

// wantedBeneath returns a path beneath a directory that the process has among its arguments or has looked for, or "".
func (t *Tracer) wantedBeneath(tid int, dir string) string {
	for _, abs := range slices.Backward(slices.Concat(t.missing, t.arguments[tid])) {
		if strings.HasPrefix(abs, dir+"/") {
			return abs
		}
	}
	return ""
}
