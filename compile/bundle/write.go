package bundle

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write makes dir hold the bundle, in one step: a reader finds the old directory or
// the new. dir may be missing, empty or an older bundle; any other is left alone.
// A signature there is kept if the content is the same.
func (b *Bundle) Write(dir string) error {
	if dir == "" {
		return errors.New("the bundle's directory needs a name")
	}
	if err := b.write(dir); err != nil {
		return fmt.Errorf("writing the bundle to %s: %w", dir, err)
	}
	return nil
}

func (b *Bundle) write(dir string) error {
	files, err := b.Files()
	if err != nil {
		return err
	}
	for _, a := range b.artifacts() {
		if files[a.name] == nil {
			return fmt.Errorf("it lacks %s; only compile.Compile makes a whole bundle", a.name)
		}
	}
	sums := sumsOf(files)
	files[sumsFile] = sums
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		dir = target
	}
	old, err := replaceable(dir)
	if err != nil {
		return err
	}
	if old[signatureFile] != nil && bytes.Equal(old[sumsFile], sums) {
		files[signatureFile] = old[signatureFile]
	} else if b.signature != nil && bytes.Equal(b.sums, sums) {
		files[signatureFile] = b.signature
	}

	staging := filepath.Join(filepath.Dir(dir), ".sbxc-"+rand.Text())
	if err := os.MkdirAll(staging, 0o777); err != nil {
		return err
	}
	// After the swap, staging is the old bundle.
	defer discard(staging)
	for name, data := range files {
		if err := writeSynced(filepath.Join(staging, name), data); err != nil {
			return err
		}
	}
	if old == nil {
		return os.Rename(staging, dir)
	}
	return swap(staging, dir)
}

// replaceable returns the files of the bundle at dir, or nil if there is no directory.
func replaceable(dir string) (map[string][]byte, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !isBundleFile(entry.Name()) || !Is(dir) {
			return nil, fmt.Errorf("the directory holds %q, which is no part of a bundle; name a new or empty directory", entry.Name())
		}
	}
	files, _, err := readDir(dir)
	return files, err
}

func writeSynced(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// discard removes a bundle's files by name, so that a file that someone added
// meanwhile survives.
func discard(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if isBundleFile(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir)
}

// swapInSteps is for file systems that cannot exchange two names at once.
func swapInSteps(a, b string) error {
	aside := a + ".old"
	if err := os.Rename(b, aside); err != nil {
		return err
	}
	if err := os.Rename(a, b); err != nil {
		return errors.Join(err, os.Rename(aside, b))
	}
	return os.Rename(aside, a)
}
