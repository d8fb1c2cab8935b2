//go:build linux

package rpc

import (
	"io/fs"
	"strings"

	"github.com/sbxc/sbxc/runner"
)

func (c *connection) fileCall(this *call, f File) (any, *Error) {
	close(this.started)
	paths, mode := []string{string(f.Path)}, fs.FileMode(0o666)
	if this.method == MethodRename {
		paths = append(paths, string(f.To))
	}
	if f.Mode != nil {
		if mode = fs.FileMode(*f.Mode); mode != mode.Perm() {
			return nil, errorf(CodeInvalidParams, "mode %#o has more than permission bits; give at most 0777", *f.Mode)
		}
	}
	var (
		result FileResult
		infos  []runner.FileInfo
		err    error
	)
	result.Run, err = c.session.FileCall(strings.TrimPrefix(string(this.method), "files."), paths, func(files runner.Files) (err error) {
		switch ctx, name := this.ctx, paths[0]; this.method {
		case MethodRead:
			err = files.Read(ctx, name, outputStream{this, Stdout})
		case MethodWrite:
			err = files.Write(ctx, name, this, mode)
		case MethodStat:
			infos = make([]runner.FileInfo, 1)
			infos[0], err = files.Stat(ctx, name)
		case MethodList:
			infos, err = files.List(ctx, name)
		case MethodMkdir:
			result.Created, err = files.MakeDir(ctx, name)
		case MethodRemove:
			err = files.Remove(ctx, name, f.Recursive)
		case MethodRename:
			err = files.Rename(ctx, name, paths[1])
		}
		return err
	})
	if err != nil {
		return nil, fileError(err, this.ctx.Err() != nil)
	}
	for _, info := range infos {
		result.Entries = append(result.Entries, Entry{
			Text(info.Name), typeOf(info.Mode), uint16(info.Mode.Perm()), info.Size, info.ModTime.UnixMilli(), Text(info.Target),
		})
	}
	return result, nil
}

func typeOf(mode fs.FileMode) FileType {
	switch mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "symlink"
	}
	return "other"
}
