package wasm

import (
	"io/fs"
	"path"
	"strings"

	"github.com/tetratelabs/wazero/experimental/sys"
	wasi "github.com/tetratelabs/wazero/sys"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// tree is the sandbox's file tree, whose top may be passed through but not opened.
// WASI needs it open.
type tree struct{ sys.FS }

func (t tree) OpenFile(name string, flags sys.Oflag, mode fs.FileMode) (sys.File, sys.Errno) {
	if strings.HasPrefix(path.Join("/", name), protocol.GuestDir) {
		return nil, sys.ENOENT
	}
	file, errno := t.FS.OpenFile(name, flags, mode)
	if errno == sys.EACCES && path.Clean(name) == "." {
		return top{}, 0
	}
	return file, errno
}

type top struct{ sys.UnimplementedFile }

func (top) IsDir() (bool, sys.Errno)              { return true, 0 }
func (top) Stat() (wasi.Stat_t, sys.Errno)        { return wasi.Stat_t{Mode: fs.ModeDir}, 0 }
func (top) Readdir(int) ([]sys.Dirent, sys.Errno) { return nil, sys.EACCES }
