package hcleval

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// ReadRegular reads a regular file, and stops one byte past [MaxFileSize].
func ReadRegular(path string) ([]byte, error) {
	// Opening a FIFO would block until it has a writer.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return ReadAny(path)
}

// ReadAny is [ReadRegular] for a path that may be a pipe.
func ReadAny(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxFileSize+1))
}

// NamesPipe reports whether a path is standard input, or a descriptor such as a shell's <(...).
func NamesPipe(path string) bool { return path == "/dev/stdin" || filepath.Dir(path) == "/dev/fd" }
