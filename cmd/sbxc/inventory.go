package main

import (
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/internal/check/compare"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

func inventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory PATH...",
		Short: "List what many policies grant, or which of them allow an access",
		Long: "Prints every grant of the policies in files, directories and bundles, each with its file and rule.\n" +
			"With --access it prints the policies that allow that access, with or without approval.",
		Example: "  sbxc inventory policies/ --access 'connect api.example.com:443'\n  sbxc inventory . --format csv > grants.csv",
		Args:    needArgs(1),
	}
	vars, flags, formats := varFlag(cmd), cmd.Flags(), report.InventoryFormats()
	access := flags.String("access", "", "list only the policies that allow this `ACCESS`, such as 'read ~/.ssh/id_ed25519'")
	format := flags.String("format", string(report.Text), "write the list as `FORMAT`: "+strings.Join(formats, ", "))
	// Registration fails only if the flag does not exist.
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "access"); err != nil {
			return err
		}
		name := strings.ToLower(*format)
		if !slices.Contains(formats, name) {
			return fmt.Errorf("%q is not a format of inventory; write one of %s", *format, strings.Join(formats, ", "))
		}
		list := &report.Inventory{}
		if *access != "" {
			parsed, err := policy.ParseAccess(*access)
			if err != nil {
				return err
			}
			list.Access = &parsed
		}
		if err := loadInventory(list, cmd.ErrOrStderr(), args, vars); err != nil {
			return err
		}
		printLoadErrors(cmd, list.Errors)
		if err := list.Render(cmd.OutOrStdout(), report.Format(name)); err != nil || len(list.Errors) == 0 {
			return err
		}
		return exitError
	}
	return cmd
}

// loadInventory adds the policies that the arguments name, and the errors of the files that do not load.
func loadInventory(list *report.Inventory, warnings io.Writer, args []string, vars *policyref.Variables) error {
	refs, err := sbxfile.Find(slices.DeleteFunc(slices.Clone(args), bundle.Is))
	if err != nil {
		return err
	}
	options, err := vars.Options()
	if err != nil {
		return err
	}
	options.IgnoreUndeclared = true
	files, errs := make([]*lang.File, len(refs)), make([]error, len(refs))
	parallel.For(len(refs), func(i int) {
		file, name := lang.SplitRef(refs[i])
		if files[i], errs[i] = lang.Load(file, options); errs[i] == nil && name != "" {
			files[i].Policies[0], errs[i] = files[i].Policy(name)
			files[i].Policies = files[i].Policies[:1]
		}
	})
	for i, file := range files {
		if errs[i] != nil {
			list.Errors = append(list.Errors, loadErrors(refs[i], errs[i])...)
			continue
		}
		for _, p := range file.Policies {
			list.Add(lint.Subject{Policy: p, File: path.Clean(filepath.ToSlash(file.Path))})
		}
	}
	for _, dir := range slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !bundle.Is(arg) }) {
		manifest := path.Join(filepath.ToSlash(dir), "manifest.json")
		if source, err := policyref.LoadBundle(dir, nil); err != nil {
			list.Errors = append(list.Errors, loadErrors(manifest, err)...)
		} else {
			list.Add(lint.Subject{Policy: source.Policy, File: manifest, Compiled: true, Drifted: compare.WarnOfDrift(warnings, dir, source.Bundle)})
		}
	}
	// A file that does not load may be the one that declares a variable.
	if len(list.Errors) == 0 {
		if names := vars.CheckNames(options, files...); len(names) > 0 {
			return fmt.Errorf("--var names %q, which none of the files declares", names[0])
		}
	}
	return nil
}

func loadErrors(file string, err error) (problems []gate.LoadError) {
	diagnostics, located := errors.AsType[lang.Diagnostics](err)
	if !located {
		diagnostics = lang.Diagnostics{{Path: file, Message: err.Error()}}
	}
	for _, d := range diagnostics {
		problems = append(problems, gate.LoadError{File: filepath.ToSlash(d.Path), Line: max(d.Line, 1), Column: max(d.Column, 1), Message: d.Message, Err: err})
		err = nil
	}
	return problems
}
