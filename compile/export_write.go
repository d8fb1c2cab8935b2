package compile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/atomicdir"
	"github.com/sbxc/sbxc/targets/export"
)

// rootfsDir is where an OCI runtime looks for the image, beside config.json. The user
// puts it there, so it is moved into the new export.
const rootfsDir = "rootfs"

// WriteExport atomically replaces dir with the export's files. dir may be missing, empty
// or an older export. Any other directory is an error, and is left unchanged.
func WriteExport(result *export.Result, dir string) error {
	if dir == "" {
		return errors.New("the export's directory needs a name")
	}
	if err := writeExport(result.Files, dir); err != nil {
		return fmt.Errorf("writing the export to %s: %w", dir, err)
	}
	return nil
}

func writeExport(exported []export.File, dir string) error {
	dir, err := atomicdir.Resolve(dir)
	if err != nil {
		return err
	}
	older, err := olderExport(dir)
	if err != nil {
		return err
	}
	files := make([]atomicdir.File, len(exported))
	for i, file := range exported {
		files[i] = atomicdir.File{Name: file.Name, Content: file.Content, Executable: file.Executable}
	}
	return atomicdir.Replace(dir, files, older, []string{rootfsDir})
}

// olderExport lists the files in dir. It fails if one of them does not belong to an export.
func olderExport(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	recorded := recordedFiles(dir)
	for _, entry := range entries {
		if entry.Name() == rootfsDir {
			continue
		}
		if !slices.Contains(recorded, entry.Name()) || !entry.Type().IsRegular() {
			return nil, fmt.Errorf("the directory holds %q, which is not part of an export; name a new or empty directory", entry.Name())
		}
		names = append(names, entry.Name())
	}
	return names, nil
}

// recordedFiles returns the export's record in dir and the files that it lists, or nil if
// there is no valid record.
func recordedFiles(dir string) []string {
	var record struct {
		Target Target
		Files  []string
	}
	text, err := os.ReadFile(filepath.Join(dir, export.RecordFile))
	if err != nil || json.Unmarshal(text, &record) != nil || !slices.Contains(Targets(), record.Target) {
		return nil
	}
	return append(record.Files, export.RecordFile)
}
