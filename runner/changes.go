package runner

import (
	"io/fs"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/refusal"
	"github.com/sbxc/sbxc/runner/internal/workspace/staging"
)

// ChangeKind says what happened to a path.
type ChangeKind string

// The kinds of change. A file that is replaced by a directory, or the reverse, is
// deleted and then created.
const (
	Created  ChangeKind = "created"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// Change is a write that was staged.
type Change struct {
	// Path ends in a slash for a directory.
	Path policy.Path `json:"path"`
	Kind ChangeKind  `json:"kind"`
	// Before is the host's file, and After the workload's. Either may be nil.
	Before, After *FileVersion `json:"-"`
	// Applied says that the change was approved, and made on the host.
	Applied bool `json:"applied"`
	// Skipped says why the change cannot be applied, even if it is approved.
	Skipped string `json:"skipped,omitempty"`
	// Kept is the path of a file that was approved and could not be applied, or about which
	// no one could be asked.
	Kept string `json:"kept,omitempty"`
}

// FileVersion is one side of a [Change].
type FileVersion struct {
	Mode fs.FileMode
	Size int64
	// File can be read until [Options.Review] returns. It may be a link that the
	// workload made, which must not be followed.
	File string
}

func describeChanges(layout policy.Layout, changes []staging.Change) []Change {
	described := make([]Change, len(changes))
	for i, c := range changes {
		d := Change{Kind: Modified, Applied: c.Applied, Skipped: c.Skipped, Kept: c.Kept}
		isDir := false
		if v := c.Before; v == nil {
			d.Kind = Created
		} else {
			d.Before, isDir = &FileVersion{v.Mode, v.Size, v.File}, v.Mode.IsDir()
		}
		if v := c.After; v == nil {
			d.Kind = Deleted
		} else {
			d.After, isDir = &FileVersion{v.Mode, v.Size, v.File}, v.Mode.IsDir()
		}
		d.Path = refusal.FileAccess(layout, policy.Write, c.Shown, isDir).Path
		described[i] = d
	}
	return described
}
