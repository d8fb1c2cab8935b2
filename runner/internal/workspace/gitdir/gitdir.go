// Package gitdir reads the little of a git repository that a launch needs. It never
// runs git, which would run commands that a workload may have put in the settings.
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

// maxIndex bounds what is read of a file that a workload may have written.
const maxIndex = 256 << 20

// Repository is a checkout.
type Repository struct {
	// Top holds .git, Dir the index, and Common the objects.
	Top, Dir, Common string
	// Linked says that .git is a file which names Dir.
	Linked bool
}

// Find finds the checkout that a directory lies in.
func Find(directory string) (Repository, bool) {
	for ; ; directory = filepath.Dir(directory) {
		dot := filepath.Join(directory, ".git")
		if info, err := os.Stat(dot); err == nil && info.IsDir() {
			return Repository{Top: directory, Dir: dot, Common: dot}, true
		} else if dir, ok := strings.CutPrefix(string(read(dot, 4096)), "gitdir:"); ok {
			r := Repository{Top: directory, Dir: resolve(directory, dir), Linked: true}
			r.Common = resolve(r.Dir, string(read(filepath.Join(r.Dir, "commondir"), 4096)))
			return r, true
		}
		if directory == "/" {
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

// read returns the start of a regular file, or nothing.
func read(name string, limit int64) []byte {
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
	if bytes.Contains(read(filepath.Join(r.Common, "config"), 1<<20), []byte("objectformat = sha256")) {
		hashSize = 32
	}
	var tracked []string
	eachName(read(filepath.Join(r.Dir, "index"), maxIndex), hashSize, func(name []byte) {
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

// eachName reads an index of version 2, 3 or 4, and stops at anything malformed.
func eachName(index []byte, hashSize int, each func([]byte)) {
	const header, statSize, extended = 12, 40, 0x4000
	if len(index) < header || string(index[:4]) != "DIRC" {
		return
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	var name []byte
	for rest := index[header:]; count > 0 && len(rest) > statSize+hashSize+4; count-- {
		at := statSize + hashSize + 2
		if binary.BigEndian.Uint16(rest[at-2:])&extended != 0 {
			at += 2
		}
		// Version 4 says how much of the last name to drop, and pads nothing.
		drop := len(name)
		if version == 4 {
			drop, at = offset(rest, at)
		}
		length := bytes.IndexByte(rest[at:], 0)
		if length < 0 || drop < 0 || drop > len(name) {
			return
		}
		name = append(name[:len(name)-drop], rest[at:at+length]...)
		each(name)
		if at += length + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
}

// offset reads git's variable-length number at a position, and returns the next.
func offset(data []byte, at int) (value, next int) {
	for value = -1; at < len(data); at++ {
		if value = (value+1)<<7 | int(data[at]&0x7f); data[at] < 0x80 {
			return value, at + 1
		}
	}
	return -1, at
}
