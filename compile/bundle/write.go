package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/sbxc/sbxc/internal/base/atomicdir"
	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

// Write atomically replaces dir with the bundle: a reader finds either the old files or
// the new ones. dir may be missing, empty or an older bundle. Any other directory is an
// error, and is left unchanged. A signature and a statement in dir are kept if the content is the same.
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
	contents, err := b.Files()
	if err != nil {
		return err
	}
	for _, a := range b.artifacts() {
		if contents[a.name] == nil {
			return fmt.Errorf("it lacks %s; only compile.Compile makes a complete bundle", a.name)
		}
	}
	sums := sumsOf(contents)
	contents[sumsFile] = sums
	if dir, err = atomicdir.Resolve(dir); err != nil {
		return err
	}
	old, err := olderBundle(dir)
	if err != nil {
		return err
	}
	for name, own := range map[string][]byte{signatureFile: b.signature, bundlefile.Statement: b.statement} {
		if old[name] != nil && bytes.Equal(old[sumsFile], sums) {
			contents[name] = old[name]
		} else if own != nil && bytes.Equal(b.sums, sums) {
			contents[name] = own
		}
	}

	var files []atomicdir.File
	for name, content := range contents {
		files = append(files, atomicdir.File{Name: name, Content: content})
	}
	return atomicdir.Replace(dir, files, slices.Collect(maps.Keys(old)), nil)
}

// olderBundle returns the files in dir. It fails if one of them does not belong to a bundle.
func olderBundle(dir string) (map[string][]byte, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !bundlefile.Is(entry.Name()) || !Is(dir) {
			return nil, fmt.Errorf("the directory holds %q, which is not part of a bundle; name a new or empty directory", entry.Name())
		}
	}
	files, _, err := readDir(dir)
	return files, err
}
