package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/units"
	"github.com/sbxc/sbxc/internal/session/control"
)

func psCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ps",
		Short:   "List the sessions that sbxc start began",
		Example: "  sbxc ps\n  sbxc ps --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sessions, err := control.List()
			if err != nil {
				return err
			} else if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]any{"version": 1, "sessions": sessions})
			}
			return printSessions(cmd.OutOrStdout(), sessions)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with each session's id and process")
	return cmd
}

func printSessions(w io.Writer, sessions []control.Description) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tPOLICY\tWORKSPACE\tTENANT\tAGE\tENDS IN\tPORTS")
	for _, s := range sessions {
		var ports []string
		for _, port := range slices.Sorted(maps.Keys(s.Ports)) {
			ports = append(ports, fmt.Sprintf("%d=%s", port, s.Ports[port]))
		}
		left := ""
		if !s.Expires.IsZero() {
			left = units.RoughDuration(time.Until(s.Expires))
		}
		cells := []string{s.Name, s.Policy, s.Workspace, s.Tenant, units.RoughDuration(time.Since(s.Started)), left, strings.Join(ports, ",")}
		for i, cell := range cells {
			cells[i] = plain.Line(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
