// Package storage lists and prunes what sbxc keeps in its state directory. It is sbxc state.
package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/statestore"
	"github.com/sbxc/sbxc/internal/undo"
)

// Kind says what an item holds.
type Kind string

// The kinds of item.
const (
	State  Kind = "state"
	Undo   Kind = "undo"
	Staged Kind = "staged"
	Kept   Kind = "kept"
	Audit  Kind = "audit"
	// Other is sbxc's own bookkeeping, and whatever this version does not know.
	Other Kind = "other"
)

// Kinds lists every kind.
var Kinds = []Kind{State, Undo, Staged, Kept, Audit, Other}

// Status says whether an item can be pruned.
type Status string

// The statuses of an item.
const (
	Idle Status = "idle"
	// Expired is of no more use to anyone.
	Expired   Status = "expired"
	InUse     Status = "in-use"
	Permanent Status = "permanent"
)

// Item is a file or a directory that is listed, and removed, as a whole.
type Item struct {
	Kind   Kind   `json:"kind"`
	ID     string `json:"id"`
	Path   string `json:"path"`
	Status Status `json:"status"`
	// These are empty where they are not recorded.
	Policy     string `json:"policy,omitempty"`
	PolicyFile string `json:"policy_file,omitempty"`
	Workspace  string `json:"workspace,omitempty"`
	Tenant     string `json:"tenant,omitempty"`
	// Size is the number of bytes on the disk.
	Size int64     `json:"size"`
	Used time.Time `json:"used"`
}

// Dir is sbxc's state directory.
type Dir string

func (d Dir) path(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

// List returns the items that match a filter, ordered by kind and then from the last used.
func (d Dir) List(filter Filter) ([]Item, error) {
	state, err := statestore.Store(d).List()
	if err != nil {
		return nil, err
	}
	items := slices.Concat(stateItems(state), d.undoItems(), d.reviewItems(), d.permanentItems())
	matches := []Item{}
	for _, item := range items {
		if !filter.matchesOwner(item) {
			continue
		}
		if item.measure(); filter.matchesUse(item) {
			matches = append(matches, item)
		}
	}
	slices.SortFunc(matches, func(a, b Item) int {
		return cmp.Or(slices.Index(Kinds, a.Kind)-slices.Index(Kinds, b.Kind), b.Used.Compare(a.Used))
	})
	return matches, nil
}

func stateItems(entries []statestore.Entry) (items []Item) {
	for _, e := range entries {
		item := Item{Kind: State, ID: e.ID, Path: e.Dir, Status: unlessLocked(e.Dir, Idle)}
		if o := e.Owner; o != nil {
			item.Policy, item.PolicyFile, item.Workspace, item.Tenant = o.Policy, o.File, o.Workspace, o.Tenant
		}
		items = append(items, item)
	}
	return items
}

func (d Dir) undoItems() (items []Item) {
	store := undo.StoreIn(string(d))
	// This seals the runs that were killed, so those that remain unsealed are running.
	store.Tidy()
	for _, e := range store.Entries() {
		item := Item{Kind: Undo, ID: e.ID, Path: e.Dir, Status: InUse, Policy: e.Policy, Workspace: e.Workspace, Tenant: e.Tenant}
		if !e.Expires.IsZero() {
			if item.Status = unlessLocked(e.Dir, Idle); item.Status == Idle && time.Now().After(e.Expires) {
				item.Status = Expired
			}
		}
		items = append(items, item)
	}
	return items
}

// reviewItems returns the staging areas, and the files that reviews could not apply.
func (d Dir) reviewItems() []Item {
	staged, applying, kept := d.children("staged", Staged), d.children("applying", Staged), d.children("kept", Kept)
	for i := range staged {
		staged[i].Status = unlessLocked(staged[i].Path, Expired)
	}
	// The next run finishes a review that was killed while it was being applied.
	for i := range applying {
		applying[i].Status = InUse
	}
	// Kept files have no lock, and any review that is running may be adding to them.
	reviewing := slices.ContainsFunc(slices.Concat(staged, applying), func(item Item) bool { return item.Status == InUse })
	for i := range kept {
		if kept[i].Status = Idle; reviewing {
			kept[i].Status = InUse
		}
	}
	return slices.Concat(staged, applying, kept)
}

func (d Dir) permanentItems() (items []Item) {
	for _, item := range d.children(".", Other) {
		switch item.Status = Permanent; {
		case slices.Contains([]string{"state", "undo", "staged", "applying", "kept"}, item.ID):
			continue
		case strings.HasPrefix(item.ID, trashPrefix):
			item.Status = unlessLocked(item.Path, Expired)
		case strings.HasPrefix(item.ID, "audit"):
			item.Kind = Audit
		}
		items = append(items, item)
	}
	return items
}

func (d Dir) children(name string, kind Kind) (items []Item) {
	// No directory exists before its first use.
	entries, _ := os.ReadDir(d.path(name))
	for _, entry := range entries {
		items = append(items, Item{Kind: kind, ID: entry.Name(), Path: d.path(name, entry.Name())})
	}
	return items
}

// lock takes an exclusive lock on a directory without waiting. It follows no link.
func lock(name string) (*os.File, error) {
	dir, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		return nil, &fs.PathError{Op: "lock", Path: name, Err: err}
	}
	return dir, nil
}

func unlessLocked(name string, status Status) Status {
	dir, err := lock(name)
	if dir.Close(); errors.Is(err, unix.EWOULDBLOCK) {
		return InUse
	}
	return status
}

// measure sets the size, and the time of the latest change. That is the ctime, which no workload can choose.
func (item *Item) measure() {
	linked := map[uint64]bool{}
	// What cannot be read, or has just been removed, is not counted.
	_ = filepath.WalkDir(item.Path, func(name string, _ fs.DirEntry, walkErr error) error {
		var stat syscall.Stat_t
		if walkErr == nil && syscall.Lstat(name, &stat) == nil && !linked[stat.Ino] {
			if item.Size += stat.Blocks * 512; stat.Nlink > 1 {
				linked[stat.Ino] = true
			}
			if changed := time.Unix(stat.Ctim.Unix()); changed.After(item.Used) {
				item.Used = changed.UTC()
			}
		}
		return nil
	})
}
