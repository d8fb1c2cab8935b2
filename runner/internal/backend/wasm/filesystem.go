package wasm

import (
	"io/fs"
	"path"
	"strings"

	"github.com/tetratelabs/wazero/experimental/sys"
	wasi "github.com/tetratelabs/wazero/sys"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// fileSystem is the sandbox's file tree. Its root may be traversed but not opened, while
// WASI needs it open, so emptyRoot takes its place.
type fileSystem struct{ sys.FS }

func (t fileSystem) OpenFile(name string, flags sys.Oflag, mode fs.FileMode) (sys.File, sys.Errno) {
	if strings.HasPrefix(path.Join("/", name), protocol.GuestDir) {
		return nil, sys.ENOENT
	}
	file, errno := t.FS.OpenFile(name, flags, mode)
	if errno == sys.EACCES && path.Clean(name) == "." {
		return emptyRoot{}, 0
	}
	return file, errno
}

type emptyRoot struct{ sys.UnimplementedFile }

func (emptyRoot) IsDir() (bool, sys.Errno)              { return true, 0 }
func (emptyRoot) Stat() (wasi.Stat_t, sys.Errno)        { return wasi.Stat_t{Mode: fs.ModeDir}, 0 }
func (emptyRoot) Readdir(int) ([]sys.Dirent, sys.Errno) { return nil, sys.EACCES }
