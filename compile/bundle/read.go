package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

// maxFileSize is enough for the manifest of the largest policy.
const maxFileSize = 256 << 20

// hiddenPrefix starts the names that Read ignores. Kubernetes keeps a mounted
// ConfigMap's files in directories with such names.
const hiddenPrefix = ".."

// ErrAltered is wrapped by the error for a bundle whose files do not match SHA256SUMS.
var ErrAltered = errors.New("it is altered or incomplete")

// Is reports whether dir looks like a bundle, even a damaged one.
func Is(dir string) bool {
	return slices.ContainsFunc([]Arch{AMD64, ARM64}, func(arch Arch) bool {
		_, err := os.Lstat(filepath.Join(dir, arch.FilterFile()))
		return err == nil
	})
}

// Read loads a bundle. It reads each file once and checks the bytes that it read. It
// refuses a directory with a changed, missing or extra file, or of a newer format.
func Read(dir string) (*Bundle, error) {
	files, extra, err := readDir(dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%s is not a bundle: it is not a directory; make one with sbxc compile", dir)
	} else if err != nil {
		return nil, fmt.Errorf("reading the bundle: %w", err)
	}
	if files[sumsFile] == nil && !Is(dir) {
		return nil, fmt.Errorf("%s is not a bundle: it has no %s; make one with sbxc compile", dir, sumsFile)
	}
	b, err := load(files, extra)
	if err != nil {
		return nil, fmt.Errorf("bundle %s is refused: %w", dir, err)
	}
	return b, nil
}

// readDir returns the files that a bundle may hold, and the names of the others.
func readDir(dir string) (files map[string][]byte, extra []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	files = make(map[string][]byte, len(entries))
	for _, entry := range entries {
		switch name := entry.Name(); {
		case bundlefile.Is(name):
			if files[name], err = readRegular(filepath.Join(dir, name)); err != nil {
				return nil, nil, err
			}
		case !strings.HasPrefix(name, hiddenPrefix):
			extra = append(extra, name)
		}
	}
	return files, extra, nil
}

func readRegular(path string) ([]byte, error) {
	// Opening a device can itself have effects, so check the type first.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file of at most 256 MiB")}
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return data, nil
}

func load(files map[string][]byte, extra []string) (*Bundle, error) {
	b := &Bundle{Seccomp: map[Arch][]byte{}, sums: files[sumsFile], signature: files[signatureFile], statement: files[bundlefile.Statement]}
	delete(files, bundlefile.Statement)
	delete(files, sumsFile)
	delete(files, signatureFile)
	err := b.checkSums(files, extra)
	if err == nil {
		err = b.decode(files)
	}
	if err == nil {
		return b, nil
	}
	// A newer format explains any other error, provided that the manifest which states it is intact.
	var header struct{ Format int }
	if text := files[manifestFile]; bytes.Contains(b.sums, sumLine(manifestFile, text)) &&
		json.Unmarshal(text, &header) == nil && header.Format > Format {
		return nil, fmt.Errorf("it has format %d, and this sbxc reads up to %d; upgrade sbxc, or compile the policy again", header.Format, Format)
	}
	return nil, fmt.Errorf("%w; compile the policy again", err)
}

func (b *Bundle) checkSums(files map[string][]byte, extra []string) error {
	if b.sums == nil {
		return fmt.Errorf("%w: %s is missing", ErrAltered, sumsFile)
	}
	for _, a := range b.artifacts() {
		if files[a.name] == nil {
			return fmt.Errorf("%w: %s is missing", ErrAltered, a.name)
		}
	}
	if len(extra) > 0 {
		return fmt.Errorf("%w: %q is not part of a bundle", ErrAltered, extra[0])
	}
	if bytes.Equal(b.sums, sumsOf(files)) {
		return nil
	}
	for _, a := range b.artifacts() {
		if !bytes.Contains(b.sums, sumLine(a.name, files[a.name])) {
			return fmt.Errorf("%w: %s does not match its line in %s", ErrAltered, a.name, sumsFile)
		}
	}
	return fmt.Errorf("%w: %s has extra or reordered lines", ErrAltered, sumsFile)
}

func (b *Bundle) decode(files map[string][]byte) error {
	for _, a := range b.artifacts() {
		if err := a.decode(files[a.name]); err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
	}
	return b.check()
}
