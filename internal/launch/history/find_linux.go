package history

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// History holds the runs that can be undone.
type History struct {
	store          undo.Store
	runs           []undo.Header
	workspace      string
	stdout, stderr io.Writer
}

// Open finishes what killed runs have left, removes the expired ones, and lists the rest. The workspace
// defaults to the current directory.
func Open(workspace string, stdout, stderr io.Writer) (*History, error) {
	stateDir, err := statedir.Find(os.Getenv)
	if err != nil {
		return nil, err
	}
	h := &History{store: undo.StoreIn(stateDir), stdout: stdout, stderr: stderr}
	if h.workspace, err = realPath(cmp.Or(workspace, ".")); err != nil {
		return nil, fmt.Errorf("cannot find the workspace: %w", err)
	}
	if err := runner.Recover(os.Getenv, func(message string) { h.say("warning: %s", message) }); err != nil {
		return nil, err
	}
	h.store.Tidy()()
	h.runs = h.store.Runs(func(err error) { h.say("warning: %v", err) })
	return h, nil
}

func realPath(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

func (h *History) say(format string, args ...any) {
	fmt.Fprintln(h.stderr, "sbxc:", plain.Line(fmt.Sprintf(format, args...)))
}

// matching returns the runs whose ids start with a text.
func (h *History) matching(prefix string) []undo.Header {
	return slices.DeleteFunc(slices.Clone(h.runs), func(r undo.Header) bool { return !undo.ValidID(prefix) || !strings.HasPrefix(r.ID, prefix) })
}

// find returns the id of the run that a prefix names, or else of the last that changed the workspace.
func (h *History) find(prefix string) (string, error) {
	if prefix == "" {
		return h.last()
	}
	switch runs := h.matching(prefix); len(runs) {
	case 0:
		return "", fmt.Errorf("there is no run %q: it changed nothing, had no undo block, or has expired; sbxc changes --list shows the runs", prefix)
	case 1:
		return runs[0].ID, nil
	default:
		return "", fmt.Errorf("%s could be run %s or %s; write more of the id", prefix, runs[0].ID, runs[1].ID)
	}
}

func (h *History) last() (id string, err error) {
	if err := h.eachRun(func(r *undo.Run, _ []undo.Change) bool { id = r.ID; return false }); err != nil || id != "" {
		return id, err
	}
	for _, r := range h.runs {
		if r.Workspace != h.workspace && policy.Within(h.workspace, r.Workspace) {
			return "", fmt.Errorf("no run that can be undone had the workspace %s, but one had %s; go there, or name it with --workspace", plain.Line(h.workspace), plain.Line(r.Workspace))
		}
	}
	return "", fmt.Errorf("no run that can be undone has changed %s; a run is kept only if its policy has an undo block", plain.Line(h.workspace))
}

// eachRun visits the runs that changed something in the workspace, the last one first, until visit returns false.
func (h *History) eachRun(visit func(*undo.Run, []undo.Change) bool) error {
	for _, header := range h.runs {
		if header.Workspace != h.workspace {
			continue
		}
		r, err := h.store.Open(header.ID, false)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		changes := r.Changes()
		more := len(changes) == 0 && !r.Incomplete || visit(r, changes)
		if r.Close(); !more {
			break
		}
	}
	return nil
}

// shortID is as much of an id as sbxc audit show prints.
func shortID(id string) string { return id[:min(len(id), 8)] }

func title(r *undo.Run) string {
	return fmt.Sprintf("run %s (%s, %s)", shortID(r.ID), r.Program, r.Started.Local().Format(time.DateTime))
}

// abbreviate writes a path as the run's policy would.
func abbreviate(r *undo.Run, abs string, isDir bool) policy.Path {
	path := policy.Layout{Home: r.Home, Workspace: r.Workspace}.Abbreviate(abs)
	if isDir && !path.IsFolder() {
		path += "/"
	}
	return path
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
