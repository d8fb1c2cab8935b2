// Package gitindex tells a git index that was only refreshed from one that was changed.
package gitindex

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // only its size is used
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
)

// maxIndexSize limits how much of an index is read, because a workload may have written it.
const maxIndexSize = 256 << 20

// Digest returns a digest of what a git index stages, without the cached file times that git status
// refreshes. It returns "" if the file is not an index.
func Digest(file io.Reader) string {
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
