package main

import (
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/output/inspect"
)

func inspectCommand() *cobra.Command {
	var arch string
	cmd := &cobra.Command{
		Use:     "inspect BUNDLE",
		Short:   "Show a bundle's artifacts, with the seccomp filter disassembled",
		Example: "  sbxc inspect agent.bundle\n  sbxc inspect agent.bundle --arch arm64",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := bundle.Read(args[0])
			if err != nil {
				return err
			}
			if err := inspect.Write(cmd.OutOrStdout(), b, bundle.Arch(arch)); err != nil {
				return err
			}
			warnOfDrift(cmd.ErrOrStderr(), args[0], b)
			return nil
		},
	}
	cmd.Flags().StringVar(&arch, "arch", runtime.GOARCH, "show the filter for this `ARCH`: amd64 or arm64")
	return cmd
}

// warnOfDrift prints a warning if a bundle's artifacts differ from what its policy compiles to.
func warnOfDrift(w io.Writer, dir string, b *bundle.Bundle) {
	warn := func(format string, args ...any) {
		fmt.Fprintln(w, "sbxc: warning:", plain.Line(dir+": "+fmt.Sprintf(format, args...)))
	}
	drift, err := compile.FindDrift(b)
	if err != nil {
		warn("its artifacts cannot be checked against its policy: %v", err)
		return
	}
	if len(drift.Changed) > 0 {
		warn("its policy no longer compiles to its %s, and a run applies the files; compile the policy again", strings.Join(drift.Changed, ", "))
	}
	if len(drift.Unchecked) > 0 {
		warn("this build lacks libseccomp, so it cannot check %s against the policy", strings.Join(drift.Unchecked, ", "))
	}
}
