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

// collapseThreshold is the number of entries at which a created or deleted directory is listed
// as a single line.
const collapseThreshold = 10

func countChanges(changes int) string {
	if changes == 1 {
		return "1 change"
	}
	return fmt.Sprintf("%d changes", changes)
}

func listChanges(w io.Writer, changes []runner.Change) {
	ListChanges(w, changes, "cannot be applied: ")
}

// ListChanges prints a line for each change, sorted by path, and then one for git's internals. The label
// comes before the reason of a change that is skipped.
func ListChanges(w io.Writer, changes []runner.Change, label string) {
	changes = slices.Clone(changes)
	slices.SortStableFunc(changes, func(a, b runner.Change) int { return strings.Compare(string(a.Path), string(b.Path)) })
	changes, internals := splitGit(changes)
	for i := 0; i < len(changes); i++ {
		c, note := changes[i], ""
		if entries := collapsible(changes[i:]); entries >= collapseThreshold {
			note, i = fmt.Sprintf(" (with %d entries)", entries), i+entries
		}
		if c.Skipped != "" {
			note += fmt.Sprintf(" (%s%s)", label, c.Skipped)
		} else if c.After != nil && c.After.Mode&fs.ModeSymlink != 0 {
			note = " (a link)"
		}
		fmt.Fprintf(w, "  %-8s %s\n", c.Kind, plain.Line(string(c.Path)+note))
	}
	for _, g := range internals {
		text := g.String()
		if g.skipped != "" {
			text += fmt.Sprintf(" (%s%s)", label, g.skipped)
		}
		fmt.Fprintf(w, "  %-8s %s\n", runner.Modified, plain.Line(text))
	}
}

// collapsible counts the changes that are inside the first one, if that creates or deletes a
// directory. It returns zero if any of them has another fate, so that it stays visible.
func collapsible(changes []runner.Change) (entries int) {
	dir := changes[0]
	if !dir.Path.IsFolder() || dir.Kind == runner.Modified {
		return 0
	}
	for _, c := range changes[1:] {
		if !strings.HasPrefix(string(c.Path), string(dir.Path)) {
			break
		} else if entries++; c.Skipped != dir.Skipped || c.Kind != dir.Kind {
			return 0
		}
	}
	return entries
}

// SummariseDryRun lists what a dry run would have changed.
func SummariseDryRun(w io.Writer, changes []runner.Change) {
	if len(changes) == 0 {
		fmt.Fprintln(w, "sbxc: dry run: no file would have changed")
		return
	}
	fmt.Fprintf(w, "sbxc: dry run: discarded %s\n", countChanges(len(changes)))
	listChanges(w, changes)
}

// Summarise prints the result of a review.
func Summarise(w io.Writer, changes []runner.Change, approved bool) {
	switch {
	case len(changes) == 0:
		fmt.Fprintln(w, "sbxc: review: no file was changed")
		return
	case !approved && slices.ContainsFunc(changes, func(c runner.Change) bool { return c.Kept != "" }):
		fmt.Fprintf(w, "sbxc: review: not approved; did not apply %s\n", countChanges(len(changes)))
		listChanges(w, changes)
		return
	case !approved:
		fmt.Fprintf(w, "sbxc: review: not approved; discarded %s\n", countChanges(len(changes)))
		return
	}
	unapplied := slices.DeleteFunc(slices.Clone(changes), func(c runner.Change) bool { return c.Applied })
	fmt.Fprintf(w, "sbxc: review: applied %s\n", countChanges(len(changes)-len(unapplied)))
	unapplied, internals := splitGit(unapplied)
	for _, c := range unapplied {
		text := fmt.Sprintf("%s %s (%s)", c.Kind, c.Path, c.Skipped)
		if c.Kept != "" {
			text += "; the command's version is " + c.Kept
		}
		fmt.Fprintln(w, "sbxc: not applied:", plain.Line(text))
	}
	for _, g := range internals {
		text := fmt.Sprintf("%s (%s)", g, g.skipped)
		if g.kept != "" {
			text += "; the command's versions are kept with " + g.kept
		}
		fmt.Fprintln(w, "sbxc: not applied:", plain.Line(text))
	}
}
