package gitrev

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
)

// entry is a name in a git tree.
type entry struct {
	mode, id string
	// store holds the object. A submodule has its own.
	store *objects
}

const (
	dirMode       = "40000"
	linkMode      = "120000"
	submoduleMode = "160000"

	maxLinks = 40
)

var errLinkLoop = errors.New("its symbolic links form a loop")

func (r *Revision) directory(dir entry) (map[string]entry, error) {
	id := dir.id
	if entries, ok := r.directories[id]; ok {
		return entries, nil
	}
	data, err := dir.store.read(id)
	if err != nil {
		return nil, err
	}
	entries, size := map[string]entry{}, len(id)/2
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		if len(rest) < size {
			return nil, fmt.Errorf("tree %s is damaged", id)
		}
		mode, name, _ := strings.Cut(string(head), " ")
		entries[name], data = entry{strings.TrimLeft(mode, "0"), hex.EncodeToString(rest[:size]), dir.store}, rest[size:]
	}
	r.directories[id] = entries
	return entries, nil
}

// find follows a path from the top of the revision, through the revision's own
// links. It returns the path without links, and the entry at that path.
func (r *Revision) find(rel string) (string, entry, error) {
	var names []string
	trail, todo, links := []entry{r.top}, strings.Split(filepath.ToSlash(rel), "/"), 0
	for len(todo) > 0 {
		name, here := todo[0], trail[len(trail)-1]
		switch todo = todo[1:]; {
		case name == "" || name == ".":
			continue
		case here.mode != dirMode:
			return "", entry{}, fs.ErrNotExist
		case name == ".." && len(names) == 0:
			return "", entry{}, errors.New("it leads out of the repository")
		case name == "..":
			names, trail = names[:len(names)-1], trail[:len(trail)-1]
			continue
		}
		entries, err := r.directory(here)
		if err != nil {
			return "", entry{}, err
		}
		switch next, ok := entries[name]; {
		case !ok:
			return "", entry{}, fs.ErrNotExist
		case next.mode == submoduleMode:
			names = append(names, name)
			if next, err = r.enterSubmodule(path.Join(names...), next); err != nil {
				return "", entry{}, err
			}
			trail = append(trail, next)
		case next.mode == linkMode:
			target, err := next.store.read(next.id)
			if links++; err != nil {
				return "", entry{}, err
			} else if links > maxLinks {
				return "", entry{}, errLinkLoop
			} else if bytes.HasPrefix(target, []byte("/")) {
				return "", entry{}, fmt.Errorf("it is a symbolic link to the absolute path %q, which is outside every revision", target)
			}
			todo = append(strings.Split(string(target), "/"), todo...)
		default:
			names, trail = append(names, name), append(trail, next)
		}
	}
	return path.Join(names...), trail[len(trail)-1], nil
}
