package gitdir

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxIndexSize limits how much of the index is read, because a workload may have written it.
const maxIndexSize = 256 << 20

// Version tells one state of an index from another. It is zero if there is no index.
type Version struct {
	inode    uint64
	size     int64
	modified unix.Timespec
}

// IndexVersion returns the index's current version.
func (r Repository) IndexVersion() Version {
	var stat unix.Stat_t
	if r.Dir == "" || unix.Stat(filepath.Join(r.Dir, "index"), &stat) != nil {
		return Version{}
	}
	return Version{stat.Ino, stat.Size, stat.Mtim}
}

// emptyBlob is the start of the SHA-1 name of an empty file.
const emptyBlob = "\xe6\x9d\xe2\x9b\xb2\xd1\xd6\x43"

// An index entry starts with the file's stat data, and its object's name follows.
const statSize = 40

// FindEmptyEntry returns the name under which an index records an empty file with the given times.
func FindEmptyEntry(dir int, indexName string, stat *unix.Stat_t) (name string, found bool) {
	index := readPrefixAt(dir, indexName, maxIndexSize)
	var times []byte
	for _, t := range []unix.Timespec{stat.Ctim, stat.Mtim} {
		times = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(times, uint32(t.Sec)), uint32(t.Nsec))
	}
	at := bytes.Index(index, times)
	if at < 0 {
		return "", false
	}
	hashSize := 32
	if bytes.HasPrefix(index[min(at+statSize, len(index)):], []byte(emptyBlob)) {
		hashSize = 20
	}
	eachIndexEntry(index, hashSize, func(path, entry []byte) {
		if !found && bytes.HasPrefix(entry, times) {
			name, found = string(path), true
		}
	})
	return name, found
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
	if bytes.Contains(readPrefix(filepath.Join(r.Common, "config"), maxSettingsSize), []byte("objectformat = sha256")) {
		hashSize = 32
	}
	var tracked []string
	note := func(name, _ []byte) {
		for end := len(name); end > 0; end = bytes.LastIndexByte(name[:end], '/') {
			if wanted[string(name[:end])] {
				delete(wanted, string(name[:end]))
				tracked = append(tracked, r.Top+"/"+string(name[:end]))
			}
		}
	}
	index := readPrefix(filepath.Join(r.Dir, "index"), maxIndexSize)
	// With core.splitIndex, the first extension names the file that holds most of the entries.
	if link, ok := bytes.CutPrefix(eachIndexEntry(index, hashSize, note), []byte("link")); ok && len(link) >= 4+hashSize {
		eachIndexEntry(readPrefix(filepath.Join(r.Dir, "sharedindex."+hex.EncodeToString(link[4:4+hashSize])), maxIndexSize), hashSize, note)
	}
	slices.Sort(tracked)
	return tracked
}

// eachIndexEntry calls each with the path and the stat data of every entry in an index of version 2, 3 or 4.
// It stops at the first malformed entry, and otherwise returns what follows the last.
func eachIndexEntry(index []byte, hashSize int, each func(name, stat []byte)) (extensions []byte) {
	const headerSize, extendedFlag = 12, 0x4000
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return nil
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	var name []byte
	rest := index[headerSize:]
	for ; count > 0 && len(rest) > statSize+hashSize+4; count-- {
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
			return nil
		}
		name = append(name[:len(name)-drop], rest[pos:pos+length]...)
		each(name, rest[:statSize])
		if pos += length + 1; version != 4 {
			pos = (pos + 7) &^ 7
		}
		rest = rest[min(pos, len(rest)):]
	}
	return rest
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
