package staging

import (
	"bytes"
	"cmp"
	"crypto/sha1" //nolint:gosec // only its size is used
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxIndexSize limits how much of an index is read, because a workload may have written it.
const maxIndexSize = 256 << 20

// isGitDir reports whether a directory is named as git's, or is a bare repository on the host
// or in the upper directory.
func isGitDir(abs, upper string) bool {
	has := func(name string) bool {
		return stateOf(unix.AT_FDCWD, filepath.Join(abs, name)).exists || upper != "" && stateOf(unix.AT_FDCWD, filepath.Join(upper, name)).exists
	}
	return filepath.Base(abs) == ".git" || has("HEAD") && has("objects") && has("refs")
}

func gitDirReason(failed *Change) string {
	return fmt.Sprintf("a git directory is changed whole or not at all, and %s could not be changed", failed.Shown)
}

// groupByGitDir puts the changes of each git directory together, after all others, and skips
// all of them if one conflicts with the host. New objects come first, so that no ref names an
// object that is not there yet.
func groupByGitDir(changes []Change) {
	deleted, conflicts := map[string]bool{}, map[string]string{}
	for i, c := range changes {
		if c.After == nil {
			deleted[c.gitDir] = deleted[c.gitDir] || c.Path == c.gitDir
		}
		if c.gitDir != "" && c.conflict && conflicts[c.gitDir] == "" {
			conflicts[c.gitDir] = gitDirReason(&changes[i])
		}
	}
	for i := range changes {
		c := &changes[i]
		c.Skipped = cmp.Or(c.Skipped, conflicts[c.gitDir])
	}
	// A git directory that is deleted keeps its place, which is before the deletion of its parent.
	key := func(c Change) string {
		if deleted[c.gitDir] {
			return ""
		}
		return c.gitDir
	}
	rank := func(c Change) int {
		switch {
		case key(c) == "" || c.Path == c.gitDir:
			return 0
		case !strings.HasPrefix(c.Path+"/", c.gitDir+"/objects/"):
			return 2
		case c.After == nil && !c.replaced:
			// Repacking deletes objects, which the old refs need for as long as they are there.
			return 3
		}
		return 1
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Or(strings.Compare(key(a), key(b)), rank(a)-rank(b)) })
}

// indexDigest returns a digest of what a git index stages, without the cached file times that
// git status refreshes. It returns "" if the file is not an index.
func indexDigest(abs string) string {
	if filepath.Base(abs) != "index" || !stateOf(unix.AT_FDCWD, abs).mode.IsRegular() {
		return ""
	}
	file, err := openRegular(abs)
	if err != nil {
		return ""
	}
	defer file.Close()
	var header [12]byte
	if _, err := io.ReadFull(file, header[:]); err != nil || string(header[:4]) != "DIRC" {
		return ""
	}
	data, err := io.ReadAll(io.LimitReader(file, maxIndexSize))
	version, count := binary.BigEndian.Uint32(header[4:]), binary.BigEndian.Uint32(header[8:])
	if err != nil || version < 2 || version > 4 {
		return ""
	}
	// The file does not say which hash the repository uses, but only one of them parses.
	if digest := digestEntries(data, version, count, sha1.Size); digest != "" {
		return digest
	}
	return digestEntries(data, version, count, sha256.Size)
}

// digestEntries parses what follows an index's header, as gitformat-index(5) describes it.
func digestEntries(data []byte, version, count uint32, hashSize int) string {
	const modeOffset, hashOffset, extendedFlag = 24, 40, 0x40
	digest := sha256.New()
	for range count {
		name := hashOffset + hashSize + 2
		if len(data) > name && data[name-2]&extendedFlag != 0 {
			name += 2
		}
		if version == 4 {
			// A variable-length integer says how much of the previous name is dropped.
			for name++; name < len(data) && data[name-1]&0x80 != 0; {
				name++
			}
		}
		length := bytes.IndexByte(data[min(name, len(data)):], 0)
		end := name + length + 1
		next := end
		if version < 4 {
			next = (end + 7) &^ 7
		}
		if length < 0 || next > len(data) {
			return ""
		}
		digest.Write(data[modeOffset : modeOffset+4])
		digest.Write(data[hashOffset:end])
		data = data[next:]
	}
	for len(data) >= 8+hashSize {
		size := 8 + uint64(binary.BigEndian.Uint32(data[4:]))
		if size > uint64(len(data)) {
			return ""
		}
		// An extension whose name starts with a capital letter is optional.
		if data[0] < 'A' || data[0] > 'Z' {
			digest.Write(data[:size])
		}
		data = data[size:]
	}
	if len(data) != hashSize {
		return ""
	}
	return hex.EncodeToString(digest.Sum(nil))
}
