package history

import (
	"encoding/json"
	"fmt"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/launch/review"
	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Format says how changes are printed.
type Format struct{ Diff, JSON, Colour bool }

// runJSON describes a run. Expires is absent while it is running.
type runJSON struct {
	Run       string    `json:"run"`
	Policy    string    `json:"policy"`
	Program   string    `json:"program"`
	Workspace string    `json:"workspace"`
	Started   time.Time `json:"started"`
	Expires   time.Time `json:"expires,omitzero"`
	// Complete says that every change was recorded, with its old version.
	Complete bool `json:"complete"`
	Undone   bool `json:"undone"`
}

type changeJSON struct {
	Path         policy.Path `json:"path"`
	Kind         undo.Kind   `json:"kind"`
	From         policy.Path `json:"from,omitempty"`
	Undone       bool        `json:"undone,omitempty"`
	ChangedSince bool        `json:"changed_since,omitempty"`
	NotKept      bool        `json:"not_kept,omitempty"`
}

func describeRun(r *undo.Run, changes []undo.Change) runJSON {
	d := runJSON{
		Run: r.ID, Policy: r.Policy, Program: r.Program, Workspace: r.Workspace, Started: r.Started,
		Complete: !r.Incomplete && !slices.ContainsFunc(changes, func(c undo.Change) bool { return c.Lost }),
		Undone:   len(changes) > 0 && !slices.ContainsFunc(changes, func(c undo.Change) bool { return !c.Undone }),
	}
	if !r.Running() {
		d.Expires = r.Expires()
	}
	return d
}

func (d runJSON) status() string {
	switch {
	case d.Expires.IsZero():
		return "still running"
	case d.Undone:
		return "undone"
	case !d.Complete:
		return "cannot be fully undone"
	}
	return "can be undone until " + d.Expires.Local().Format(time.DateTime)
}

func (h *History) printJSON(value any) error {
	encoder := json.NewEncoder(h.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// List prints the runs that changed the workspace, the last one first.
func (h *History) List(asJSON bool) error {
	runs, table := []runJSON{}, tabwriter.NewWriter(h.stdout, 0, 0, 2, ' ', 0)
	err := h.eachRun(func(r *undo.Run, changes []undo.Change) bool {
		d := describeRun(r, changes)
		if runs = append(runs, d); !asJSON {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", shortID(r.ID), r.Started.Local().Format(time.DateTime), plain.Line(r.Program), count(len(changes), "change"), d.status())
		}
		return true
	})
	switch {
	case err != nil:
		return err
	case asJSON:
		return h.printJSON(struct {
			Version int       `json:"version"`
			Runs    []runJSON `json:"runs"`
		}{1, runs})
	case len(runs) == 0:
		h.say("no run that can be undone has changed %s", h.workspace)
	}
	return table.Flush()
}

// Changes prints what a run changed. An empty id means the last run that changed the workspace.
func (h *History) Changes(id string, format Format) error {
	id, err := h.find(id)
	if err != nil {
		return err
	}
	r, err := h.store.Open(id, false)
	if err != nil {
		return err
	}
	defer r.Close()
	changes := r.Changes()
	described := describeRun(r, changes)
	if format.JSON {
		list := make([]changeJSON, len(changes))
		for i, c := range changes {
			list[i] = changeJSON{Path: abbreviate(r, c.Path, c.IsDir), Kind: c.Kind, Undone: c.Undone, ChangedSince: c.ChangedSince, NotKept: c.Lost}
			if c.From != "" {
				list[i].From = abbreviate(r, c.From, c.IsDir)
			}
		}
		return h.printJSON(struct {
			Version int `json:"version"`
			runJSON
			Changes []changeJSON `json:"changes"`
		}{1, described, list})
	}
	fmt.Fprintln(h.stdout, plain.Line(fmt.Sprintf("%s: %s; %s", title(r), count(len(changes), "change"), described.status())))
	var others []runner.Change
	for _, c := range changes {
		if c.Kind == undo.Renamed {
			text := fmt.Sprintf("%s -> %s", abbreviate(r, c.From, c.IsDir), abbreviate(r, c.Path, c.IsDir))
			if note := noteOn(c); note != "" {
				text += " (" + note + ")"
			}
			fmt.Fprintf(h.stdout, "  %-8s %s\n", c.Kind, plain.Line(text))
			if c.Kind = undo.Modified; c.Before == nil {
				continue
			}
		}
		others = append(others, runner.Change{
			Path: abbreviate(r, c.Path, c.IsDir), Kind: runner.ChangeKind(c.Kind), Skipped: noteOn(c),
			Before: (*runner.FileVersion)(c.Before), After: (*runner.FileVersion)(c.After),
		})
	}
	review.ListChanges(h.stdout, others, "")
	if format.Diff {
		fmt.Fprintln(h.stdout)
		review.WriteDiff(h.stdout, others, format.Colour)
	}
	return nil
}

// noteOn says why a change has no diff.
func noteOn(c undo.Change) string {
	switch {
	case c.Undone:
		return "undone"
	case c.Lost:
		return "the old version was not kept"
	case c.ChangedSince:
		return "changed since"
	case c.After != nil && c.After.File == "":
		return "in a directory that cannot be read"
	}
	return ""
}
