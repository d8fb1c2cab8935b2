// Package atomicdir replaces a directory of generated files in one step, so that a reader
// finds either the old files or the new ones.
package atomicdir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a regular file to write.
type File struct {
	Name       string
	Content    []byte
	Executable bool
}

// Resolve returns the absolute path to pass to [Replace]. If dir is a symbolic link, that
// is its target, so that the link survives.
func Resolve(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		return target, nil
	}
	return dir, nil
}

// Replace makes dir hold the files, and creates it and its parents if they are missing.
//
// Of the old directory's entries, it deletes those named in remove, and moves those named
// in keep into the new directory. The caller must have checked that there are no others.
// One that appears meanwhile is not deleted: it stays in a hidden directory beside dir.
func Replace(dir string, files []File, remove, keep []string) error {
	return ReplaceIf(dir, files, remove, keep, func(string) error { return nil })
}

// ReplaceIf is like [Replace], but leaves dir as it is if accept refuses the directory that would replace it.
func ReplaceIf(dir string, files []File, remove, keep []string, accept func(staging string) error) error {
	staging := filepath.Join(filepath.Dir(dir), ".sbxc-"+rand.Text())
	if err := os.MkdirAll(staging, 0o777); err != nil {
		return err
	}
	// Before the exchange the staging directory holds the new files, and after it the old.
	var leftovers []string
	defer func() {
		for _, name := range leftovers {
			_ = os.Remove(filepath.Join(staging, name))
		}
		_ = os.Remove(staging)
	}()
	for _, file := range files {
		leftovers = append(leftovers, file.Name)
		if err := Create(staging, file); err != nil {
			return err
		}
	}
	if err := accept(staging); err != nil {
		return err
	}
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return os.Rename(staging, dir)
	}
	if err := exchange(staging, dir); err != nil {
		return err
	}
	leftovers = remove
	for _, name := range keep {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Create writes a new file in dir and flushes it to the disk, so that it is complete
// when a rename publishes it.
func Create(dir string, file File) error {
	mode := os.FileMode(0o666)
	if file.Executable {
		mode = 0o777
	}
	out, err := os.OpenFile(filepath.Join(dir, file.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = out.Write(file.Content)
	return errors.Join(err, out.Sync(), out.Close())
}

// exchangeInSteps swaps two directories on a file system that cannot do so atomically.
// For a moment, nothing has the name b.
func exchangeInSteps(a, b string) error {
	aside := a + ".old"
	if err := os.Rename(b, aside); err != nil {
		return err
	}
	if err := os.Rename(a, b); err != nil {
		return errors.Join(err, os.Rename(aside, b))
	}
	return os.Rename(aside, a)
}
