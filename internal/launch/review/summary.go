package review

import (
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/runner"
)

// foldedFrom is the number of entries from which a new or deleted directory is listed
// as one line.
const foldedFrom = 10

func count(changes int) string {
	if changes == 1 {
		return "1 change"
	}
	return fmt.Sprintf("%d changes", changes)
}

// list returns a line for each change, in the order of their paths.
func list(w io.Writer, changes []runner.Change) {
	changes = slices.Clone(changes)
	slices.SortStableFunc(changes, func(a, b runner.Change) int { return strings.Compare(string(a.Path), string(b.Path)) })
	for i := 0; i < len(changes); i++ {
		c, note := changes[i], ""
		if inside := foldable(changes[i:]); c.Skipped != "" {
			note = fmt.Sprintf(" (cannot be applied: %s)", c.Skipped)
		} else if inside >= foldedFrom {
			note, i = fmt.Sprintf(" (with %d entries)", inside), i+inside
		} else if c.After != nil && c.After.Mode&fs.ModeSymlink != 0 {
			note = " (a link)"
		}
		fmt.Fprintf(w, "  %-8s %s\n", c.Kind, plain.Line(string(c.Path)+note))
	}
}

// foldable counts the changes after the first that came or went with it, as a directory.
func foldable(changes []runner.Change) (inside int) {
	directory := changes[0]
	if !directory.Path.IsFolder() || directory.Kind == runner.Modified {
		return 0
	}
	for _, c := range changes[1:] {
		if !strings.HasPrefix(string(c.Path), string(directory.Path)) {
			break
		} else if inside++; c.Skipped != "" {
			return 0
		}
	}
	return inside
}

// SummariseDryRun lists what a dry run would have changed.
func SummariseDryRun(w io.Writer, changes []runner.Change) {
	if len(changes) == 0 {
		fmt.Fprintln(w, "sbxc: dry run: no file would have changed")
		return
	}
	fmt.Fprintf(w, "sbxc: dry run: threw away %s\n", count(len(changes)))
	list(w, changes)
}

// Summarise says what came of a review.
func Summarise(w io.Writer, changes []runner.Change, approved bool) {
	switch {
	case len(changes) == 0:
		fmt.Fprintln(w, "sbxc: review: no file was changed")
		return
	case !approved:
		fmt.Fprintf(w, "sbxc: review: not approved; threw away %s\n", count(len(changes)))
		return
	}
	left := slices.DeleteFunc(slices.Clone(changes), func(c runner.Change) bool { return c.Applied })
	fmt.Fprintf(w, "sbxc: review: applied %s\n", count(len(changes)-len(left)))
	for _, c := range left {
		text := fmt.Sprintf("%s %s (%s)", c.Kind, c.Path, c.Skipped)
		if c.Kept != "" {
			text += "; the command's version is " + c.Kept
		}
		fmt.Fprintln(w, "sbxc: not applied:", plain.Line(text))
	}
}
