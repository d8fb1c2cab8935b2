package storage

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/internal/base/statestore"
	"github.com/sbxc/sbxc/internal/source/policyref"
)

func listState() (statestore.Store, []statestore.Entry, error) {
	dir, err := statedir.Find(os.Getenv)
	if err != nil {
		return "", nil, err
	}
	entries, err := statestore.Store(dir).List()
	return statestore.Store(dir), entries, err
}

// ListState is sbxc state list.
func ListState(w io.Writer, asJSON bool) error {
	_, entries, err := listState()
	if err != nil {
		return err
	} else if asJSON {
		return json.NewEncoder(w).Encode(struct {
			Version int                `json:"version"`
			State   []statestore.Entry `json:"state"`
		}{1, entries})
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tPOLICY\tWORKSPACE\tTENANT")
	for _, e := range entries {
		if o := e.Owner; o != nil {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", plain.Line(e.ID), plain.Line(o.File+":"+o.Policy), plain.Line(o.Workspace), plain.Line(cmp.Or(o.Tenant, "-")))
		} else {
			fmt.Fprintf(table, "%s\t(not assigned)\t-\t-\n", plain.Line(e.ID))
		}
	}
	return table.Flush()
}

// Runs names the runs that share their state.
type Runs struct {
	Ref               string
	Vars              *policyref.Variables
	Workspace, Tenant string
}

// AssignState is sbxc state assign. It gives the state whose id starts with a prefix to the runs of a policy.
func AssignState(w io.Writer, prefix string, r Runs) error {
	store, entries, err := listState()
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e statestore.Entry) bool { return prefix == "" || !strings.HasPrefix(e.ID, prefix) })
	if len(entries) != 1 {
		return fmt.Errorf("%d state directories have an id that starts with %q; sbxc state list shows the ids", len(entries), prefix)
	}
	source, err := policyref.Load(r.Ref, r.Vars)
	if err != nil {
		return err
	} else if !statestore.Uses(source.Policy) {
		return fmt.Errorf("%s keeps no state; name a policy that has paths.state", r.Ref)
	}
	workspace, err := filepath.Abs(r.Workspace)
	if err == nil {
		workspace, err = filepath.EvalSymlinks(workspace)
	}
	if err != nil {
		return fmt.Errorf("cannot find the workspace: %w", err)
	}
	owner := statestore.NewOwner(source.Policy, source.StateFile(), workspace, r.Tenant)
	displaced, err := store.Assign(entries[0].ID, owner)
	if displaced != "" {
		fmt.Fprintf(w, "the state that these runs had until now is kept as %s\n", displaced)
	}
	if err == nil {
		fmt.Fprintf(w, "assigned %s, which is now %s\n", plain.Line(entries[0].ID), owner.ID())
	}
	return err
}
