package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/session/control"
)

func stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop NAME...",
		Short:   "End a session and all of its commands",
		Example: "  sbxc stop dev",
		Args:    NeedArgs(1),
		RunE: func(_ *cobra.Command, names []string) (err error) {
			for _, name := range names {
				err = errors.Join(err, control.Stop(name))
			}
			return err
		},
	}
}
