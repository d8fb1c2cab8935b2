//go:build manpage

package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Only a build with the tag manpage has this command, which writes the help of all
// the others as sbxc(1).
func init() {
	commands = append(commands, func() *cobra.Command {
		return &cobra.Command{Use: "manpage YYYY-MM-DD", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := time.Parse(time.DateOnly, args[0]); err != nil {
				return err
			}
			w, root := cmd.OutOrStdout(), cmd.Root()
			fmt.Fprintf(w, manHead, args[0], version, roff(strings.ToLower(root.Short)))
			writeCommands(w, root)
			_, err := io.WriteString(w, manTail)
			return err
		}}
	})
}

const manHead = `.TH SBXC 1 %s "sbxc %s"
.nh
.ad l
.SH NAME
sbxc \- %s
.SH SYNOPSIS
.B sbxc
.I COMMAND
.RI [ ARG ...]
.SH DESCRIPTION
A policy says which files, hosts, programs and resources a workload may use.
sbxc reports the worst that a hostile workload could do under it, and has the kernel enforce it.
.PP
.I POLICY
is a file.sbx, file.sbx:NAME where the file holds several, or a compiled bundle's directory.
A directory among
.I PATH...
stands for the .sbx files beneath it.
.SH COMMANDS
`

const manTail = `.SH EXIT STATUS
The commands that check exit with 0 for a pass, 1 for a finding and 2 for an error.
Those that run a command pass its status on, as described under
.BR run .
.SH ENVIRONMENT
.TP
.B NO_COLOR
Turns colour off.
.TP
.B XDG_STATE_HOME
Holds sbxc's own directory, with the audit log and each policy's state. The default is \(ti/.local/state.
.TP
.BR HTTPS_PROXY ", " HTTP_PROXY ", " NO_PROXY
Say how sbxc reaches the hosts that a policy grants.
.SH SEE ALSO
The manual is in /usr/share/doc/sbxc/docs; start with tutorial.md.
Whole policies are in /usr/share/doc/sbxc/examples.
`

func writeCommands(w io.Writer, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		text := cmd.Long
		if text == "" || cmd.Name() == "completion" {
			text = cmd.Short + "."
		}
		fmt.Fprintf(w, ".SS %s %s\n%s\n", parent.CommandPath(), roff(cmd.Use), strings.ReplaceAll(roff(text), "\n\\&\n", "\n.PP\n"))
		cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) { writeFlag(w, flag) })
		if cmd.Example != "" {
			fmt.Fprintf(w, ".PP\n.EX\n%s\n.EE\n", roff(cmd.Example))
		}
		if cmd.Name() != "completion" {
			writeCommands(w, cmd)
		}
	}
}

func writeFlag(w io.Writer, flag *pflag.Flag) {
	if flag.Hidden || flag.Name == "help" {
		return
	}
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	value, usage := pflag.UnquoteUsage(flag)
	switch flag.DefValue {
	case "", "false", "0", "0s", "[]":
	default:
		usage += " (default " + flag.DefValue + ")"
	}
	fmt.Fprintf(w, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(names), roff(value), roff(usage))
}

// roff keeps text from being read as requests, and what is typed from being prettified.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n", "\n\\&").Replace(text)
}
