// Package bundlefile names the files of a bundle's directory, and handles the small ones that SHA256SUMS does not cover.
package bundlefile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/atomicdir"
)

// The files that are not artifacts.
const (
	Sums      = "SHA256SUMS"
	Signature = Sums + ".sig"
	Statement = "statement.json"
)

// Is reports whether a bundle can have a file of that name.
func Is(name string) bool {
	return slices.Contains([]string{
		Sums, Signature, Statement,
		"manifest.json", "cgroup.json", "ebpf.json", "network.json", "network.nft", "seccomp-amd64.bpf", "seccomp-arm64.bpf", "seccomp.json",
	}, name)
}

// ReadSmall reads a regular file of at most 4 MiB.
func ReadSmall(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > 4<<20 {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file of at most 4 MiB")}
	}
	return os.ReadFile(path)
}

// Write atomically replaces one file of a bundle.
func Write(dir, name string, content []byte) error {
	// A bundle's reader ignores this name, in case a crash leaves the file behind.
	temporary := ".." + rand.Text()
	defer func() { _ = os.Remove(filepath.Join(dir, temporary)) }()
	if err := atomicdir.Create(dir, atomicdir.File{Name: temporary, Content: content}); err != nil {
		return err
	}
	return os.Rename(filepath.Join(dir, temporary), filepath.Join(dir, name))
}
