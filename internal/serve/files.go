//go:build linux

package serve

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/runner"
)

type pathRequest struct {
	Path string `json:"path"`
	// Depth is the number of levels to list.
	Depth uint32 `json:"depth"`
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

type entryInfo struct {
	Name          string    `json:"name"`
	Type          string    `json:"type"`
	Path          string    `json:"path"`
	Size          int64     `json:"size,string"`
	Mode          uint32    `json:"mode"`
	Permissions   string    `json:"permissions"`
	ModifiedTime  time.Time `json:"modifiedTime,omitzero"`
	SymlinkTarget string    `json:"symlinkTarget,omitempty"`
}

// expandHome replaces a leading ~ as the sandbox's shell would.
func (c *call) expandHome(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return c.sandbox.Session.Resolution.Layout.Home + name[1:]
	}
	return name
}

// absolute returns the path to show for a file. The file calls get the client's own, and resolve it inside the sandbox.
func (c *call) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(c.sandbox.Session.Workspace(), name)
}

func (c *call) fileCall(operation string, use func(runner.Files) error, paths ...string) error {
	_, err := c.sandbox.Session.FileCall(operation, paths, use)
	return err
}

func (c *call) entryOf(name string, info runner.FileInfo) entryInfo {
	name = c.absolute(name)
	entry := entryInfo{
		Name: path.Base(name), Type: "FILE_TYPE_FILE", Path: name, Size: info.Size,
		Mode: uint32(info.Mode.Perm()), Permissions: info.Mode.String(), SymlinkTarget: info.Target,
	}
	// A command can give a file a time that a timestamp cannot express.
	if modified := info.ModTime.UTC(); modified.Year() >= 1 && modified.Year() <= 9999 {
		entry.ModifiedTime = modified
	}
	if info.Mode.IsDir() {
		entry.Type = "FILE_TYPE_DIRECTORY"
	} else if info.Mode&fs.ModeSymlink != 0 {
		entry.Type = "FILE_TYPE_SYMLINK"
	}
	return entry
}

func statFile(c *call, r pathRequest) (any, error) {
	var info runner.FileInfo
	name := cmp.Or(c.expandHome(r.Path), ".")
	err := c.fileCall("stat", func(f runner.Files) (err error) {
		info, err = f.Stat(c.Context(), name)
		return err
	}, name)
	return map[string]entryInfo{"entry": c.entryOf(name, info)}, err
}

func listDir(c *call, r pathRequest) (any, error) {
	entries := []entryInfo{}
	var walk func(f runner.Files, dir string, depth uint32) error
	walk = func(f runner.Files, dir string, depth uint32) error {
		infos, err := f.List(c.Context(), dir)
		if err != nil {
			return err
		}
		for _, info := range infos {
			name := dir + "/" + info.Name
			if entries = append(entries, c.entryOf(name, info)); len(entries) > maxListed {
				return connect.Errorf(connect.InvalidArgument, "a listing may have at most %d entries; ask for less depth", maxListed)
			} else if depth <= 1 || !info.Mode.IsDir() {
				continue
			}
			// A directory that is denied, or has just been removed, does not spoil the listing of the others.
			if err := walk(f, name, depth-1); err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return nil
	}
	dir := cmp.Or(c.expandHome(r.Path), ".")
	err := c.fileCall("list", func(f runner.Files) error { return walk(f, dir, r.Depth) }, dir)
	return map[string][]entryInfo{"entries": entries}, err
}

func (c *call) makeDirs(name string) (created bool, err error) {
	err = c.fileCall("mkdir", func(f runner.Files) (err error) {
		created, err = f.MakeDir(c.Context(), name)
		return err
	}, name)
	return created, err
}

func makeDir(c *call, r pathRequest) (any, error) {
	if created, err := c.makeDirs(c.expandHome(r.Path)); err != nil {
		return nil, err
	} else if !created {
		return nil, connect.Errorf(connect.AlreadyExists, "the directory %s exists already", r.Path)
	}
	return statFile(c, r)
}

// moveFile creates the directories above the destination, as E2B does.
func moveFile(c *call, r moveRequest) (any, error) {
	from, to := c.expandHome(r.Source), c.expandHome(r.Destination)
	rename := func() error {
		return c.fileCall("rename", func(f runner.Files) error { return f.Rename(c.Context(), from, to) }, from, to)
	}
	err := rename()
	if errors.Is(err, fs.ErrNotExist) {
		if _, err = statFile(c, pathRequest{Path: from}); err == nil {
			_, err = c.makeDirs(path.Dir(to))
		}
		if err == nil {
			err = rename()
		}
	}
	if err != nil {
		return nil, err
	}
	return statFile(c, pathRequest{Path: to})
}

// removeFile succeeds for a file that does not exist, as E2B does.
func removeFile(c *call, r pathRequest) (any, error) {
	name := c.expandHome(r.Path)
	err := c.fileCall("remove", func(f runner.Files) error { return f.Remove(c.Context(), name, true) }, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return empty{}, err
}
