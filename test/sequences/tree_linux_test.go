package sequences

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// drawnTimes bounds the times that a sequence sets, in seconds since 1970.
const drawnTimes = 1_000_000

// padding lies between the home directory and the tree, so that a sequence which climbs with ..
// stays among directories that the test made and watches.
var padding = strings.Repeat("_/", 6)

// listing describes files, by name.
type listing map[string]string

// describe returns all that a sequence can change of a file, except its times and its number of links.
func describe(t testing.TB, name string) (text string, stat unix.Stat_t) {
	lab.Check(t, unix.Lstat(name, &stat))
	content, attribute := make([]byte, stat.Size), make([]byte, 64)
	var n int
	var err error
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		// os.ReadFile makes three times as many system calls, which counts under emulation.
		var fd int
		if fd, err = unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			n, err = unix.Read(fd, content)
			unix.Close(fd)
		}
	case unix.S_IFLNK:
		n, err = unix.Readlink(name, content)
	}
	lab.Check(t, err)
	size, _ := unix.Lgetxattr(name, "user.x", attribute) // Most files have none.
	return fmt.Sprintf("mode %o owner %d:%d %q xattr %q", stat.Mode, stat.Uid, stat.Gid, content[:n], attribute[:max(size, 0)]), stat
}

// walk visits a directory and each file beneath it, and follows no link. visit may remove its file, and
// returns whether it is still there.
func walk(t testing.TB, dir string, visit func(name string, kind fs.FileMode) bool) {
	lab.Check(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !visit(name, entry.Type()) && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}))
}

// difference returns an error that names the first file in which two listings differ.
func (want listing) difference(got listing) error {
	if maps.Equal(want, got) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got[name] != want[name] {
			return fmt.Errorf("%s: want [%s], got [%s]", strings.ReplaceAll(name, padding, ""), want[name], got[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if _, known := want[name]; !known {
			return fmt.Errorf("%s appeared: [%s]", strings.ReplaceAll(name, padding, ""), got[name])
		}
	}
	return nil
}
