package compile

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/targets/export"
)

// rootfsDir is where an OCI runtime looks for the image, beside config.json. It
// is the user's, and moves on to the new export.
const rootfsDir = "rootfs"

// WriteExport makes dir hold the export's files, in one step. dir may be missing,
// empty or an older export; any other is left alone.
func WriteExport(result *export.Result, dir string) error {
	if dir == "" {
		return errors.New("the export's directory needs a name")
	}
	if err := writeExport(result.Files, dir); err != nil {
		return fmt.Errorf("writing the export to %s: %w", dir, err)
	}
	return nil
}

func writeExport(files []export.File, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		dir = target
	}
	older, exists, err := olderExport(dir)
	if err != nil {
		return err
	}
	staging := filepath.Join(filepath.Dir(dir), ".sbxc-"+rand.Text())
	if err := os.MkdirAll(staging, 0o777); err != nil {
		return err
	}
	// After the exchange, staging is the older export. Files go by name, so that one
	// that someone added meanwhile survives.
	defer func() {
		for _, name := range older {
			_ = os.Remove(filepath.Join(staging, name))
		}
		_ = os.Remove(staging)
	}()
	for _, file := range files {
		older = append(older, file.Name)
		if err := writeFile(filepath.Join(staging, file.Name), file); err != nil {
			return err
		}
	}
	if !exists {
		return os.Rename(staging, dir)
	}
	if err := exchange(staging, dir); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(staging, rootfsDir), filepath.Join(dir, rootfsDir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// olderExport lists the files in dir, if its record names them all.
func olderExport(dir string) (names []string, exists bool, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	var record struct {
		Target string
		Files  []string
	}
	if text, err := os.ReadFile(filepath.Join(dir, export.RecordFile)); err == nil && json.Unmarshal(text, &record) == nil && slices.Contains(Targets(), Target(record.Target)) {
		record.Files = append(record.Files, export.RecordFile)
	} else {
		record.Files = nil
	}
	for _, entry := range entries {
		if entry.Name() == rootfsDir {
			continue
		}
		if !slices.Contains(record.Files, entry.Name()) || !entry.Type().IsRegular() {
			return nil, true, fmt.Errorf("the directory holds %q, which is no part of an export; name a new or empty directory", entry.Name())
		}
		names = append(names, entry.Name())
	}
	return names, true, nil
}

func writeFile(path string, file export.File) error {
	mode := os.FileMode(0o666)
	if file.Executable {
		mode = 0o777
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = out.Write(file.Content)
	return errors.Join(err, out.Sync(), out.Close())
}

// exchange returns each of two directories the other's name.
func exchange(fresh, dir string) error {
	if exchangeAtOnce(fresh, dir) {
		return nil
	}
	older := fresh + ".old"
	if err := os.Rename(dir, older); err != nil {
		return err
	}
	if err := os.Rename(fresh, dir); err != nil {
		return errors.Join(err, os.Rename(older, dir))
	}
	return os.Rename(older, fresh)
}
