package sbxfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sbxc/sbxc/lang"
)

// Format finds the files that are not in the canonical layout, and with write
// rewrites them. A file with errors is left unchanged, and does not stop the others.
func Format(paths []string, write bool) (changed []string, err error) {
	var errs []error
	for _, path := range paths {
		before, after, err := lang.FormatFile(path)
		if err == nil && !bytes.Equal(before, after) {
			if write {
				err = Replace(path, after)
			}
			if err == nil {
				changed = append(changed, path)
			}
		}
		errs = append(errs, err)
	}
	return changed, errors.Join(errs...)
}

// Replace writes new text by rename, so that a crash leaves either the old or the new contents.
// It keeps the file's mode and owner, and a link to it.
func Replace(path string, text []byte) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot rewrite %s: %w", path, err)
		}
	}()
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Mode().Perm()&0o222 == 0 {
		return errors.New("it is not a regular, writable file")
	}
	temporary, err := os.CreateTemp(filepath.Dir(target), ".sbxc-fmt-*")
	if err != nil {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		// Only root may change a file's owner. Any other user becomes the owner, as with an editor.
		_ = temporary.Chown(int(owner.Uid), int(owner.Gid))
	}
	_, err = temporary.Write(text)
	if err = errors.Join(err, temporary.Chmod(info.Mode().Perm()), temporary.Sync(), temporary.Close()); err == nil {
		err = os.Rename(temporary.Name(), target)
	}
	if err != nil {
		_ = os.Remove(temporary.Name())
	}
	return err
}
