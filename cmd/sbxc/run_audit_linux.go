package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/runner"
)

// auditFlags are the flags of every command that records its runs.
type auditFlags struct{ audit.Config }

func (f *auditFlags) register(cmd *cobra.Command, options *runner.Options) {
	flags := cmd.Flags()
	flags.StringVar(&f.File, "audit", "", "record the run in `FILE` (default: sbxc/audit.jsonl in the XDG state directory; /dev/null keeps no record)")
	flags.BoolVar(&f.Sync, "audit-sync", false, "wait until each audit record is on the disk")
	flags.StringVar(&f.User, "user", "", "the `NAME` that the audit log gives as the run's user (default: $USER)")
	flags.StringVar(&options.Tenant, "tenant", "", "the `NAME` of the run's tenant, for the audit log and for pools")
}
