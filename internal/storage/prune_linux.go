package storage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

// trashPrefix starts the name that an item has while it is being removed. So a prune that is killed
// leaves no half of an item for a run to use, and the next one finishes the removal.
const trashPrefix = "pruning-"

// Pruning says what to remove.
type Pruning struct {
	Filter Filter
	// OnlyExpired leaves the idle items.
	OnlyExpired bool
	DryRun      bool
}

// Prune returns the items that it removed, and those that it left because they are in use. It goes on after an error.
func (d Dir) Prune(p Pruning) (removed, inUse []Item, err error) {
	items, err := d.List(p.Filter)
	removed, inUse = []Item{}, []Item{}
	for _, item := range items {
		if item.Status == Permanent || p.OnlyExpired && item.Status != Expired {
			continue
		}
		var failure error
		if item.Status != InUse && !p.DryRun {
			failure = d.remove(item)
		}
		switch {
		case item.Status == InUse || errors.Is(failure, unix.EWOULDBLOCK):
			item.Status = InUse
			inUse = append(inUse, item)
		case failure == nil:
			removed = append(removed, item)
		case !errors.Is(failure, fs.ErrNotExist):
			err = errors.Join(err, fmt.Errorf("cannot remove %s %s: %w", item.Kind, item.ID, failure))
		}
	}
	return removed, inUse, err
}

func (d Dir) lockItem(item Item) (*os.File, error) {
	if item.Kind == Staged {
		// A launch holds this lock between making its staging area and locking it.
		parent, err := lock(d.path("staged"))
		if err != nil {
			return nil, err
		}
		defer parent.Close()
	}
	return lock(item.Path)
}

func (d Dir) remove(item Item) error {
	dir, err := d.lockItem(item)
	if err != nil {
		return err
	}
	defer dir.Close()
	trash := d.path(trashPrefix + rand.Text()[:8])
	if err := os.Rename(item.Path, trash); errors.Is(err, unix.EXDEV) {
		trash = item.Path
	} else if err != nil {
		return err
	}
	return fileat.RemoveAll(trash)
}
