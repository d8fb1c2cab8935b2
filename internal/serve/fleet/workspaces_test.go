//go:build linux

package fleet

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/undo"
)

func TestUndoDataGoesWithItsWorkspace(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	w, err := OpenWorkspaces("")
	lab.Check(t, err)
	defer w.Close()
	store, root, err := w.undo.Descriptors()
	lab.Check(t, err)
	defer unix.Close(store)
	defer unix.Close(root)
	workspaces := map[string]string{}
	for _, run := range []string{"aaaa", "bbbb"} {
		_, workspaces[run], err = w.Create()
		lab.Check(t, err)
		r := undo.NewRecorder(undo.RecorderConfig{Header: undo.Header{ID: run, Workspace: workspaces[run]}, Store: store, Root: root, Warn: func(text string) { t.Error(text) }})
		r.Create(workspaces[run]+"/file", false, nil)
		r.Done(true)
		r.Close()
	}
	lab.Check(t, w.Remove(workspaces["aaaa"]))
	if left := w.undo.Entries(); len(left) != 1 || left[0].ID != "bbbb" {
		t.Errorf("these runs are left: %v", left)
	}
}
