package history

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/undo"
)

// Undo restores what a run changed, and reports whether it left nothing out. The arguments are a run's id,
// which may be missing, and then any paths.
func (h *History) Undo(args []string, force bool) (complete bool, err error) {
	var id string
	if len(args) > 0 && h.namesRun(args[0]) {
		id, args = args[0], args[1:]
	}
	if id, err = h.find(id); err != nil {
		return false, err
	}
	r, err := h.store.Open(id, true)
	if errors.Is(err, undo.ErrBusy) {
		return false, fmt.Errorf("cannot undo run %s: %w; wait until it has ended", shortID(id), err)
	} else if err != nil {
		return false, err
	}
	defer r.Close()
	paths, err := absolutePaths(args)
	if err != nil {
		return false, err
	}
	outcome, err := r.Undo(paths, force)
	if unchanged, ok := errors.AsType[*undo.UnchangedError](err); ok {
		return false, fmt.Errorf("run %s did not change %s, so nothing was undone; sbxc changes lists what it did", shortID(id), plain.Line(unchanged.Path))
	}
	h.report(r, outcome)
	if err != nil {
		return false, fmt.Errorf("%s; run sbxc undo again to finish", plain.Line(err.Error()))
	}
	return len(outcome.Skipped) == 0 && !r.Incomplete, nil
}

// namesRun tells an id from a path. A text that could be either is an id if it matches a run, or else if it
// is long and no file has that name.
func (h *History) namesRun(arg string) bool {
	_, err := os.Lstat(arg)
	return len(h.matching(arg)) > 0 || undo.ValidID(arg) && len(arg) >= 8 && err != nil
}

// absolutePaths follows the links to the current directory, but none after it, since the run may have made them.
func absolutePaths(args []string) (paths []string, err error) {
	if len(args) == 0 {
		return nil, nil
	} else if slices.Contains(args, "") {
		return nil, errors.New("a path is empty; name a file or a directory")
	}
	given, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	real, err := filepath.EvalSymlinks(given)
	for _, arg := range args {
		if rest, within := strings.CutPrefix(filepath.Clean(arg)+"/", given+"/"); within {
			arg = rest
		}
		if !filepath.IsAbs(arg) {
			arg = filepath.Join(real, arg)
		}
		paths = append(paths, filepath.Clean(arg))
	}
	return paths, err
}

func (h *History) report(r *undo.Run, outcome undo.Outcome) {
	forcible := false
	for _, s := range outcome.Skipped {
		why, cause := s.Reason, abbreviate(r, s.Cause, false)
		if why == "" {
			why = fmt.Sprintf("it depends on %s, which was skipped", cause)
		} else if s.GitDir {
			why = fmt.Sprintf("%s: %s", cause, why)
		}
		if s.GitDir {
			why = "a git directory is undone whole or not at all; " + why
		}
		h.say("skipped %s (%s)", abbreviate(r, s.Path, s.GitDir), why)
		forcible = forcible || s.Forcible
	}
	for _, dir := range outcome.Spared {
		h.say("left the run's objects in %s, because the repository has been used since; git gc removes those that nothing needs", abbreviate(r, dir, true))
	}
	if r.Incomplete {
		h.say("warning: the run's later changes were not recorded, and stay as they are")
	}
	switch {
	case outcome.Undone == 0 && len(outcome.Skipped) == 0:
		h.say("nothing is left to undo of %s; sbxc changes --list shows the other runs", title(r))
	case len(outcome.Skipped) == 0:
		h.say("undid %s of %s", count(outcome.Undone, "change"), title(r))
	case forcible:
		h.say("undid %s of %s, and skipped %d; --force overwrites what has changed since", count(outcome.Undone, "change"), title(r), len(outcome.Skipped))
	default:
		h.say("undid %s of %s, and skipped %d", count(outcome.Undone, "change"), title(r), len(outcome.Skipped))
	}
}
