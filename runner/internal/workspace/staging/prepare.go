package staging

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// maxCopiedUp limits the bytes that a launch copies for files of another group.
const maxCopiedUp = 1 << 30

// StageDir creates a missing directory in the overlay that shows it, and not on the host. It
// reports false if no overlay shows it.
func (a *Area) StageDir(abs string) (bool, error) {
	region := a.decider.Tree().At(filepath.Dir(abs)).Region()
	for _, l := range a.layers {
		if l.path == region.Path && !l.state {
			return true, a.prepareDir(l, abs)
		}
	}
	// Outside the host's directories, init creates the mount point of a write grant.
	return region.Backing != policy.BackedByHost && slices.ContainsFunc(a.layers, func(l layer) bool { return l.source == abs && !l.state }), nil
}

func (l layer) upperOf(abs string) string {
	return filepath.Join(l.upper, strings.TrimPrefix(abs, l.source))
}

// prepareDir creates a directory and its parents in the upper directory. Each has the mode of
// the host's, if that exists.
func (a *Area) prepareDir(l layer, abs string) error {
	upper := l.upperOf(abs)
	if abs == l.source || a.prepared[upper].exists {
		return nil
	}
	if err := a.prepareDir(l, filepath.Dir(abs)); err != nil {
		return err
	}
	err := os.Mkdir(upper, 0o777)
	if host := stateOf(unix.AT_FDCWD, abs); err == nil && host.exists {
		err = os.Chmod(upper, host.mode.Perm())
	}
	a.prepared[upper] = stateOf(unix.AT_FDCWD, upper)
	return err
}

// groupCopier copies files of another group to the upper directory before the launch. overlayfs
// refuses to do that with EOVERFLOW, because the sandbox's user namespace maps only one group.
type groupCopier struct {
	*Area
	uid, gid int
	groups   []int
	budget   int64
	// failure is the first reason for which a file was not copied.
	failure error
}

func newGroupCopier(a *Area) *groupCopier {
	groups, _ := os.Getgroups() // without them, only the user's own files are copied
	return &groupCopier{Area: a, uid: os.Geteuid(), gid: os.Getegid(), groups: append(groups, os.Getegid()), budget: maxCopiedUp}
}

// visit copies a file if it needs that. It returns false if the user may not change the file,
// since the copy would belong to the user.
func (g *groupCopier) visit(l layer, abs string, stat *unix.Stat_t) bool {
	own := int(stat.Uid) == g.uid
	if own && int(stat.Gid) == g.gid || abs == l.source {
		return true
	} else if !own && (stat.Mode&0o020 == 0 || !slices.Contains(g.groups, int(stat.Gid))) {
		return false
	}
	var err error
	switch host := stateFrom(stat); {
	case host.mode.IsDir():
		err = g.prepareDir(l, abs)
	case !host.mode.IsRegular() && host.mode&fs.ModeSymlink == 0:
	case host.size > g.budget:
		err = errors.New("such files are copied at launch, up to 1 GiB in all")
	default:
		g.budget -= host.size
		if err = g.prepareDir(l, filepath.Dir(abs)); err == nil {
			err = copyVersion(&Version{File: abs, Mode: host.mode}, unix.AT_FDCWD, l.upperOf(abs), false)
		}
		if err == nil {
			g.prepared[l.upperOf(abs)] = stateOf(unix.AT_FDCWD, l.upperOf(abs))
		}
	}
	// The kernel does not copy into a directory that its owner cannot write either.
	if err != nil && g.failure == nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
		g.failure = fmt.Errorf("%s belongs to another group, and this run cannot change it: %w; chgrp it to your primary group", abs, err)
	}
	return true
}
