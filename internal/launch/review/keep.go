package review

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// keep saves the command's files when no one could be asked about them. They are staged in
// sbxc's data directory, so a hard link is enough.
func (a *Approver) keep(changes []runner.Change) {
	dataDir, err := statedir.Find(os.Getenv)
	if err != nil {
		fmt.Fprintf(foreground.Stderr, "sbxc: cannot keep the command's files: %v\n", err)
		return
	}
	dir := filepath.Join(dataDir, "kept", "files-"+rand.Text()[:8])
	a.kept = map[policy.Path]string{}
	for _, c := range changes {
		if c.After == nil || !c.After.Mode.IsRegular() && c.After.Mode&fs.ModeSymlink == 0 {
			continue
		}
		kept := filepath.Join(dir, a.layout.Expand(c.Path))
		if err := errors.Join(os.MkdirAll(filepath.Dir(kept), 0o700), os.Link(c.After.File, kept)); err != nil {
			fmt.Fprintln(foreground.Stderr, "sbxc:", plain.Line(fmt.Sprintf("cannot keep %s: %v", c.Path, err)))
			continue
		}
		a.kept[c.Path] = kept
	}
	if len(a.kept) > 0 {
		fmt.Fprintf(foreground.Stderr, "sbxc: no one could be asked, so the command's files are kept, each under its full path, in %s\n", plain.Line(dir))
	}
}

// MarkKept records in each change where its file is, if it was kept because no one could be asked.
func (a *Approver) MarkKept(changes []runner.Change) {
	for i := range changes {
		if c := &changes[i]; c.After != nil && c.Kept == "" {
			c.Kept = a.kept[c.Path]
		}
	}
}
