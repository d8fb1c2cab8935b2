// Package gitdir reads the few parts of a git repository that a launch needs. It never runs
// git, because git would run any commands that a workload has put in the repository's
// configuration.
package gitdir

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Repository is a git working tree.
type Repository struct {
	// Top is the directory that contains .git, Dir the one that contains the index, and Common
	// the one that contains the objects.
	Top, Dir, Common string
	// Linked is true if .git is a file that names Dir, as in a submodule or a linked worktree.
	Linked bool
}

// Find returns the working tree that contains a directory.
func Find(dir string) (Repository, bool) {
	for ; ; dir = filepath.Dir(dir) {
		dotGit := filepath.Join(dir, ".git")
		if info, err := os.Stat(dotGit); err == nil && info.IsDir() {
			return Repository{Top: dir, Dir: dotGit, Common: dotGit}, true
		} else if target, ok := strings.CutPrefix(string(readPrefix(dotGit, 4096)), "gitdir:"); ok {
			r := Repository{Top: dir, Dir: resolve(dir, target), Linked: true}
			r.Common = resolve(r.Dir, string(readPrefix(filepath.Join(r.Dir, "commondir"), 4096)))
			return r, true
		}
		if dir == "/" {
			return Repository{}, false
		}
	}
}

func resolve(base, line string) string {
	if line = strings.TrimSpace(line); filepath.IsAbs(line) {
		return filepath.Clean(line)
	}
	return filepath.Join(base, line)
}

// readPrefix returns the first limit bytes of a regular file, or nil if it cannot be read.
func readPrefix(name string, limit int64) []byte { return readPrefixAt(unix.AT_FDCWD, name, limit) }

func readPrefixAt(dir int, name string, limit int64) []byte {
	// The workload may have chosen the path, and init's own descriptors lead past the masks.
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data := make([]byte, min(info.Size(), limit))
	n, _ := io.ReadFull(file, data)
	return data[:n]
}
