package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/source/policyref"
)

// varFlag adds --var and --var-file to a command.
func varFlag(cmd *cobra.Command) *policyref.Variables {
	vars := &policyref.Variables{Texts: map[string]string{}, Warn: func(message string) {
		fmt.Fprintln(cmd.ErrOrStderr(), "sbxc: warning:", plain.Line(message))
	}}
	cmd.Flags().Func("var", "set a variable of the policy file, as `NAME=VALUE` (repeatable)", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("write NAME=VALUE")
		}
		vars.Texts[name] = value
		return nil
	})
	cmd.Flags().Func("var-file", "set variables from `FILE`, which is HCL, or JSON if it ends in .json (repeatable)", func(path string) error {
		if path == "" {
			return errors.New("name a file")
		}
		vars.Files = append(vars.Files, path)
		return nil
	})
	return vars
}
