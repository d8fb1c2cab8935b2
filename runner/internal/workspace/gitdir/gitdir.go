// Package gitdir reads the few parts of a git repository that a launch needs. It never runs
// git, because git would run any commands that a workload has put in the repository's
// configuration.
package gitdir

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxIndexSize limits how much of the index is read, because a workload may have written it.
const maxIndexSize = 256 << 20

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
func readPrefix(name string, limit int64) []byte {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data := make([]byte, min(info.Size(), limit))
	n, _ := io.ReadFull(file, data)
	return data[:n]
}

// Tracked returns those of the absolute paths at or beneath which git tracks a file.
func (r Repository) Tracked(paths []string) []string {
	wanted := map[string]bool{}
	for _, abs := range paths {
		if rel, ok := strings.CutPrefix(abs, r.Top+"/"); ok {
			wanted[rel] = true
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	hashSize := 20
	if bytes.Contains(readPrefix(filepath.Join(r.Common, "config"), 1<<20), []byte("objectformat = sha256")) {
		hashSize = 32
	}
	var tracked []string
	eachIndexPath(readPrefix(filepath.Join(r.Dir, "index"), maxIndexSize), hashSize, func(name []byte) {
		for end := len(name); end > 0; end = bytes.LastIndexByte(name[:end], '/') {
			if wanted[string(name[:end])] {
				delete(wanted, string(name[:end]))
				tracked = append(tracked, r.Top+"/"+string(name[:end]))
			}
		}
	})
	slices.Sort(tracked)
	return tracked
}

// eachIndexPath calls each for every path in an index of version 2, 3 or 4. It stops at the
// first malformed entry.
func eachIndexPath(index []byte, hashSize int, each func([]byte)) {
	const headerSize, statSize, extendedFlag = 12, 40, 0x4000
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	var name []byte
	for rest := index[headerSize:]; count > 0 && len(rest) > statSize+hashSize+4; count-- {
		pos := statSize + hashSize + 2
		if binary.BigEndian.Uint16(rest[pos-2:])&extendedFlag != 0 {
			pos += 2
		}
		// In version 4 an entry has no padding, and its path starts with the number of bytes
		// to drop from the end of the previous path.
		drop := len(name)
		if version == 4 {
			drop, pos = readVarint(rest, pos)
		}
		length := bytes.IndexByte(rest[pos:], 0)
		if length < 0 || drop < 0 || drop > len(name) {
			return
		}
		name = append(name[:len(name)-drop], rest[pos:pos+length]...)
		each(name)
		if pos += length + 1; version != 4 {
			pos = (pos + 7) &^ 7
		}
		rest = rest[min(pos, len(rest)):]
	}
}

// readVarint decodes git's variable-length integer at pos, and returns the position after it.
// The value is negative if the data ends first.
func readVarint(data []byte, pos int) (value, next int) {
	for value = -1; pos < len(data); pos++ {
		if value = (value+1)<<7 | int(data[pos]&0x7f); data[pos] < 0x80 {
			return value, pos + 1
		}
	}
	return -1, pos
}
