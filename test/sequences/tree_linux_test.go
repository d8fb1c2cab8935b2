package sequences

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// drawnTimes bounds the times that a sequence sets, in seconds since 1970.
const drawnTimes = 1_000_000

// padding lies between the home directory and the tree, so that a sequence which climbs with ..
// stays among directories that the test made and watches.
var padding = strings.Repeat("_/", 12)

// listing describes files, by name.
type listing map[string]string

// describe returns all that a sequence can change of a file, except its times.
func describe(t testing.TB, name string, info fs.FileInfo) string {
	var content string
	var err error
	if info.Mode().IsRegular() {
		var data []byte
		data, err = os.ReadFile(name)
		content = string(data)
	} else if info.Mode()&fs.ModeSymlink != 0 {
		content, err = os.Readlink(name)
	}
	lab.Check(t, err)
	attribute := make([]byte, 64)
	n, _ := unix.Lgetxattr(name, "user.x", attribute) // Most files have none.
	return fmt.Sprintf("%v %d:%d %q xattr %q", info.Mode(), stat(info).Uid, stat(info).Gid, content, attribute[:max(n, 0)])
}

func stat(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// walk visits each file beneath a directory, and follows no link.
func walk(t testing.TB, dir string, visit func(name string, info fs.FileInfo)) {
	lab.Check(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(name, info)
		}
		return err
	}))
}

// difference returns an error that names the first file in which two listings differ.
func (want listing) difference(got listing) error {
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

// writeAsHost replaces a file. It does nothing if a link or a directory is in the way, so that it
// cannot be led out of the tree.
func writeAsHost(b *lab.Box, name, content string) {
	dir := filepath.Dir(name)
	if resolved, err := filepath.EvalSymlinks(dir); err != nil || resolved != dir {
		return
	}
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() || err != nil && !os.IsNotExist(err) {
		return
	}
	lab.Check(b.T, os.Rename(b.Write(filepath.Join(dir, "saved"), content), name))
}

// reopen lets the next run enter a directory, whatever modes the last one gave it and its parents.
func reopen(b *lab.Box, dir string) {
	for ; strings.HasPrefix(dir, b.Base+"/"); dir = filepath.Dir(dir) {
		lab.Check(b.T, os.Chmod(dir, 0o755))
	}
}
