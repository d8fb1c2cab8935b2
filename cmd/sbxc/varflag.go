package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// variables is the value of --var.
type variables map[string]string

// varFlag adds --var to a command.
func varFlag(cmd *cobra.Command) variables {
	vars := variables{}
	cmd.Flags().Var(vars, "var", "set a variable of the policy file, as `NAME=VALUE` (repeatable)")
	return vars
}

func (variables) String() string { return "" }
func (variables) Type() string   { return "NAME=VALUE" }

func (v variables) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return errors.New("write NAME=VALUE")
	}
	v[name] = value
	return nil
}
