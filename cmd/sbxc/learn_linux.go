package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/authoring/learn"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// learnFlags are the flags of learn.
type learnFlags struct {
	options runner.Options
	request learn.Request
	vars    variables
	audit   auditFlags
	network networkFlags
	observe observeFlags
}

func init() { commands = append(commands, learnCommand) }

func learnCommand() *cobra.Command {
	var f learnFlags
	cmd := &cobra.Command{
		Use:   "learn [POLICY] -- COMMAND [ARG...]",
		Short: "Propose the policy, or the additions, that a trusted command needs",
		Long: `Propose the policy, or the additions, that a trusted command needs.

The command runs for real, with most of your files and the network open to it and
only credentials hidden, so never learn from code that you do not trust. The proposal
goes to standard output, and the command's own output to standard error. The exit
status is as for run.`,
		Example:     "  sbxc learn -- npm test > sandbox.sbx\n  sbxc learn sandbox.sbx -- npm run build",
		Annotations: map[string]string{failureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash < 0 || dash > 1 || len(args) == dash {
				return errors.New("name at most one policy, then -- and the command: sbxc learn -- make test")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			f.options.Args = args[dash:]
			return f.run(cmd, append(args[:dash:dash], "")[0])
		},
	}
	f.vars = varFlag(cmd)
	f.audit.register(cmd, &f.options)
	f.network.register(cmd)
	f.observe.registerApprover(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.options.Workspace, "workspace", "", "the `DIR` that ./ means (default: the current directory)")
	flags.StringSliceVar(&f.request.Pass, "env", nil, "pass the variable `NAME` to the command, here and in the proposal (repeatable)")
	flags.Func("http-port", "take `PORT` for HTTP, beside 80, 443, 8000, 8080 and 8443 (repeatable)", func(text string) error {
		port, err := policy.ParsePort(text)
		f.request.WebPorts = append(f.request.WebPorts, port)
		return err
	})
	return cmd
}

func (f *learnFlags) run(cmd *cobra.Command, ref string) error {
	session, b, err := f.prepare(ref)
	if err != nil {
		return f.audit.Refuse("learn", f.options, err)
	}
	result, err := f.audit.Run(cmd.Context(), b, f.options, f.observe.run)
	if err != nil {
		printError(os.Stderr, err)
	}
	if result == nil {
		return exitStatus(audit.NotStarted(err).Exit)
	}
	proposal, err := session.Propose(result)
	if err != nil {
		return err
	}
	for _, note := range proposal.Notes {
		fmt.Fprintln(os.Stderr, "sbxc: note:", plain.Line(note))
	}
	if _, err := os.Stdout.Write(proposal.Text); err != nil {
		return fmt.Errorf("cannot write the proposal: %w", err)
	}
	return exitStatus(result.Exit)
}

// prepare returns the wide bundle, and completes the options for it.
func (f *learnFlags) prepare(ref string) (*learn.Session, *bundle.Bundle, error) {
	workspace, err := filepath.Abs(f.options.Workspace)
	if err = errors.Join(err, f.network.apply(&f.options)); err != nil {
		return nil, nil, err
	}
	if ref != "" {
		source, err := loadPolicy(ref, f.vars)
		if err != nil {
			return nil, nil, err
		}
		f.options.Protect, f.request.Base = append(f.options.Protect, filesOf(ref, source)...), source.Policy
		if source.File != nil {
			f.request.Extends = "./" + filepath.Base(ref)
		}
	} else if len(f.vars) > 0 {
		return nil, nil, errors.New("--var sets a variable of a policy, and none is named")
	}
	f.request.Layout, f.request.Args, f.request.Resolve = realLayout(workspace), f.options.Args, f.options.Resolve
	session, err := learn.New(f.request)
	if err != nil {
		return nil, nil, err
	}
	wide, err := session.Wide()
	if err != nil {
		return nil, nil, err
	}
	b, err := compile.ForLaunch(wide)
	if err != nil {
		return nil, nil, err
	}
	f.options.Stdout, f.options.AllowHome, f.options.Observe, f.options.Notify = os.Stderr, true, session.Observe, session.Notify
	return session, b, f.observe.apply(b, &f.options)
}
