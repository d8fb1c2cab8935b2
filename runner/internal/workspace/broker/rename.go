package broker

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
)

func rename(c *call, fromRef, toRef reference, flags uint) reply {
	from, to := lookupEntry(c, fromRef), lookupEntry(c, toRef)
	exchange := flags == unix.RENAME_EXCHANGE
	switch {
	// A rename between two mounts fails with EXDEV, before the kernel asks whether they are writable.
	case from == nil || to == nil || !c.broker.brokers(from.parent) || !c.broker.brokers(to.parent):
		return passOn
	case flags != 0 && flags != unix.RENAME_NOREPLACE && !exchange:
		return passOn
	case from.Dir < 0:
		return c.refuse(from.CheckRemove(0, from.parent))
	case to.Dir < 0:
		return c.refuse(to.CheckCreate(0))
	case !from.Exists || exchange && !to.Exists:
		return result(unix.ENOENT)
	case flags == unix.RENAME_NOREPLACE && to.Exists:
		return result(unix.EEXIST)
	}
	kind, moves := Move, [][2]*name{{from, to}}
	if exchange {
		kind, moves = Exchange, append(moves, [2]*name{to, from})
	}
	for _, move := range moves {
		if r, ok := checkMove(c, move[0], move[1]); !ok {
			return r
		}
	}
	return c.apply(Change{Kind: kind, Entry: &to.Entry, From: &from.Entry}, func() reply { return result(renameEntries(c, from, to, flags)) })
}

func renameEntries(c *call, from, to *name, flags uint) error {
	exchange := flags == unix.RENAME_EXCHANGE
	err := unix.Renameat2(from.Dir, from.Base+from.slash, to.Dir, to.Base+to.slash, flags)
	if errors.Is(err, unix.EXDEV) && c.broker.Staged && !exchange && from.Type() == unix.S_IFDIR && sameMount(from.Dir, to.Dir) {
		err = renameStaged(from, to)
	}
	if err == nil && to.Exists && !exchange && fileat.InodeOf(&to.Stat) != fileat.InodeOf(&from.Stat) {
		c.broker.forgetLinks(to)
	}
	if id := fileat.InodeOf(&from.Stat); err == nil && c.broker.linkedAs[id] == from.Path {
		c.broker.linkedAs[id] = to.Path
	}
	return err
}

// checkMove decides on moving one entry to another's place. If ok is false, the reply is final.
func checkMove(c *call, from, to *name) (r reply, ok bool) {
	refused := from.CheckRemove(from.Type(), from.parent)
	if refused == nil {
		refused = to.CheckCreate(from.Type())
	}
	if refused == nil && to.Exists {
		refused = to.CheckRemove(to.Type(), to.parent)
	}
	if refused != nil {
		return c.refuse(refused), false
	} else if from.Type() != unix.S_IFDIR {
		return reply{}, true
	}
	// The watcher finds a new denied file by its path, which must not move before it is masked.
	c.broker.CatchUp(0)
	if from.MovesFreelyTo(to.Position) || policy.Within(to.Path, from.Path) {
		return reply{}, true
	}
	err := OverridingModes(func() (err error) {
		refused, err = checkContents(from.Dir, from.Base, from.Position, to.Position)
		return err
	})
	if err != nil {
		refused = &protocol.Refused{Verb: policy.Delete, Path: from.Path, Reason: "it cannot be checked for guarded paths: " + err.Error()}
	}
	if refused != nil {
		return c.refuse(refused), false
	}
	return reply{}, true
}

// checkContents decides on everything that a renamed directory takes along.
func checkContents(parent int, base string, from, to rules.Position) (*protocol.Refused, error) {
	fd, err := hostpath.Open(parent, base, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), from.Path)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		var stat unix.Stat_t
		if err := unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return nil, err
		}
		before, after, fileType := from.Child(name), to.Child(name), stat.Mode&unix.S_IFMT
		if refused := before.CheckCarry(after, fileType); refused != nil {
			return refused, nil
		}
		if fileType == unix.S_IFDIR && !before.MovesFreelyTo(after) {
			if refused, err := checkContents(fd, name, before, after); refused != nil || err != nil {
				return refused, err
			}
		}
	}
	return nil, nil
}
