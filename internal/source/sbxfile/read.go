package sbxfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sbxc/sbxc/internal/base/hcleval"
)

// Disk is the [lang.Source] of the file system.
type Disk struct{}

// EvalSymlinks implements [lang.Source].
func (Disk) EvalSymlinks(path string) (string, error) { return filepath.EvalSymlinks(path) }

// ReadFile implements [lang.Source].
func (Disk) ReadFile(path string) ([]byte, error) { return hcleval.ReadRegular(path) }

// ReadSettings reads a variable file or a configuration from the disk, or from a pipe such as a shell's <(...).
// Its errors do not repeat the path.
func ReadSettings(path string) (text []byte, err error) {
	defer func() {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
	}()
	if hcleval.NamesPipe(path) {
		return hcleval.ReadAny(path)
	}
	if _, err := os.Lstat(path); err != nil {
		return nil, err
	}
	// Errors quote the source line, so a link to a private key must not be read.
	if target, err := filepath.EvalSymlinks(path); err != nil {
		return nil, errors.New("it is a symbolic link that leads nowhere")
	} else if filepath.Base(target) != filepath.Base(path) && (filepath.Ext(path) == "" || filepath.Ext(target) != filepath.Ext(path)) {
		return nil, errors.New("it is a symbolic link to a file with another extension; name that file itself")
	}
	return Disk{}.ReadFile(path)
}
