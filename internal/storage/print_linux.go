package storage

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/units"
)

// Print writes items as a table, and then their total size, followed by a few words on what became of them.
func Print(w io.Writer, items []Item, outcome string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(items) > 0 {
		fmt.Fprintln(table, "KIND\tID\tPOLICY\tWORKSPACE\tTENANT\tSIZE\tAGE\tSTATUS")
	}
	cell := func(text string) string { return plain.Line(cmp.Or(text, "-")) }
	var total int64
	for _, item := range items {
		total += item.Size
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", item.Kind, cell(item.ID), cell(item.Policy), cell(item.Workspace), cell(item.Tenant),
			units.RoughSize(item.Size), units.RoughDuration(time.Since(item.Used)), item.Status)
	}
	fmt.Fprintln(table, units.RoughSize(total), outcome)
	return table.Flush()
}
