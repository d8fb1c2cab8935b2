package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/authoring/learn"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/launch/frontend"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

func init() { commands = append(commands, learnCommand) }

func learnCommand() *cobra.Command {
	var request launch.Request
	var compiler frontend.Compiler
	var learning learn.Request
	cmd := &cobra.Command{
		Use:   "learn [POLICY] -- COMMAND [ARG...]",
		Short: "Propose the policy, or the additions, that a trusted command needs",
		Long: `Propose the policy, or the additions, that a trusted command needs.

The command runs for real, with most of your files and the network open to it and
only credentials hidden, so never learn from code that you do not trust. The proposal
goes to standard output, and the command's own output to standard error. The exit
status is as for run.`,
		Example:     "  sbxc learn -- npm test > sandbox.sbx\n  sbxc learn sandbox.sbx -- npm run build",
		Annotations: map[string]string{cli.FailureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash < 0 || dash > 1 || len(args) == dash {
				return errors.New("name at most one policy, then -- and the command: sbxc learn -- make test")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			if request.Options.Args = args[dash:]; dash == 1 {
				request.Ref = args[0]
			}
			proposal, status, err := compiler.Learn(cmd.Context(), request, learning)
			if printErr := printProposal(proposal); printErr != nil {
				return errors.Join(err, printErr)
			}
			return cli.ExitWith(status, err)
		},
	}
	compiler.Vars = varFlag(cmd)
	request.Compiler, request.Audit.Release = compiler, version
	cli.AddCommonFlags(cmd, &request)
	flags := cmd.Flags()
	flags.StringSliceVar(&learning.Pass, "env", nil, "pass the variable `NAME` to the command, here and in the proposal (repeatable)")
	flags.Func("http-port", "treat `PORT` as HTTP, like 80, 443, 8000, 8080 and 8443 (repeatable)", func(text string) error {
		port, err := policy.ParsePort(text)
		learning.WebPorts = append(learning.WebPorts, port)
		return err
	})
	return cmd
}

func printProposal(proposal *learn.Proposal) error {
	if proposal == nil {
		return nil
	}
	for _, note := range proposal.Notes {
		fmt.Fprintln(os.Stderr, "sbxc: note:", plain.Line(note))
	}
	if _, err := os.Stdout.Write(proposal.Text); err != nil {
		return fmt.Errorf("cannot write the proposal: %w", err)
	}
	return nil
}
