package modlock

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// SumsName is the file at the top of a copy that lists the checksum of every other file. The lock
// records its digest, so a reader can verify one file without listing or reading the others.
const SumsName = "sbxc.sum"

// Sums is the text of a [SumsName] file, with LF line endings.
type Sums []byte

// NewSums returns the checksums of a module's files, which are keyed by path.
func NewSums(files map[string][]byte) Sums {
	sums := Sums("# Written by sbxc get. Do not edit the files in this directory.\n")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sums = append(sums, sumLine(name, files[name])...)
	}
	return sums
}

// ReadSums returns the checksums in the text of a [SumsName] file, if it has the digest.
func ReadSums(text []byte, digest string) (sums Sums, ok bool) {
	sums = withLF(text)
	return sums, sums.Digest() == digest
}

// Digest returns the digest that the lock records.
func (s Sums) Digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(s)) }

// Names yields the paths of the module's files.
func (s Sums) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(string(s)) {
			if _, name, ok := strings.Cut(line, "  "); ok && !yield(strings.TrimSuffix(name, "\n")) {
				return
			}
		}
	}
}

// Has reports whether the module has a file.
func (s Sums) Has(name string) bool {
	for each := range s.Names() {
		if each == name {
			return true
		}
	}
	return false
}

// Matches reports whether the module has a file with this content.
func (s Sums) Matches(name string, content []byte) bool {
	return bytes.Contains(s, []byte("\n"+sumLine(name, content)))
}

func sumLine(name string, content []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(withLF(content)), name)
}

// withLF undoes the conversion that core.autocrlf makes. UTF-16 is left alone: git does not convert
// it, and one more byte would change every character that follows.
func withLF(text []byte) []byte {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) || bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}
