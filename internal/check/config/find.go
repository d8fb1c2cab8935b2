package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// FileName is the name that [Find] looks for.
const FileName = ".sbxc.hcl"

// Reader reads a file by its path from the working directory.
type Reader func(path string) ([]byte, error)

// Find returns the nearest configuration that the reader has, from a directory upwards, or the defaults.
func Find(read Reader, start string) (*Config, error) {
	paths, err := candidates(start)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if c, err := Load(read, path); !errors.Is(err, fs.ErrNotExist) {
			return c, err
		}
	}
	return Default(), nil
}

// candidates returns where a configuration may lie, the nearest first. The search ends at the top of the
// repository. Outside a repository it ends before a directory that anyone can write, such as /tmp.
func candidates(start string) (paths []string, err error) {
	shared := 0
	var previous fs.FileInfo
	for dir := start; ; dir = filepath.Join(dir, "..") {
		info, err := os.Stat(dir)
		if errors.Is(err, fs.ErrNotExist) && filepath.IsLocal(dir) && dir != "." {
			// A change may have removed the directory.
			paths = append(paths, filepath.Join(dir, FileName))
			continue
		} else if err != nil && dir == start {
			return nil, err
		} else if err != nil || os.SameFile(info, previous) {
			return paths[:cmp.Or(shared, len(paths))], nil
		}
		if previous = info; shared == 0 && info.Mode().Perm()&0o002 != 0 {
			shared = len(paths)
		}
		paths = append(paths, filepath.Join(dir, FileName))
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return paths, nil
		}
	}
}

// Load reads one file. If the reader lacks it, the error wraps [fs.ErrNotExist].
func Load(read Reader, path string) (*Config, error) {
	text, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration %s: %w", path, err)
	}
	return Parse(path, text)
}
