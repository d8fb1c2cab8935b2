package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/foreground"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/runner"
)

// runFlags are the flags of run.
type runFlags struct {
	options runner.Options
	vars    variables
	report  string
	network networkFlags
	observe observeFlags
	runtime runtimeFlags
}

func init() { commands = append(commands, runCommand) }

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run POLICY -- COMMAND [ARG...]",
		Short: "Run a command in the sandbox that a policy or a bundle describes",
		Long: `Run a command in the sandbox that a policy or a bundle describes.

The exit status is the command's own, or 128 plus its signal. sbxc's own are 124
(timeout), 125 (refused or failed to start), 126 (program not permitted), 127 (not
found) and 137 (killed for a quota).`,
		Example:     "  sbxc run sandbox.sbx -- npm test\n  sbxc run --report outcome.json tools.sbx:summarise -- python3 -",
		Annotations: map[string]string{failureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args:        policyThenCommand,
		RunE:        func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], args[1:]) },
	}
	f.vars = varFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.options.Workspace, "workspace", "", "the `DIR` that ./ means (default: the current folder)")
	flags.BoolVar(&f.options.AllowHome, "allow-home", false, "let a grant cover the whole home folder")
	flags.BoolVar(&f.options.Strict, "strict", false, "refuse the run unless the kernel enforces every quota")
	flags.StringVar(&f.options.CgroupParent, "cgroup-parent", "", "make the sandbox's cgroup beneath `DIR`")
	flags.StringVar(&f.report, "report", "", "write the outcome to `FILE` as JSON")
	f.network.register(cmd)
	f.observe.register(cmd)
	f.runtime.register(cmd)
	return cmd
}

func policyThenCommand(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
		return fmt.Errorf("name one policy, then -- and the command: sbxc %s sandbox.sbx -- make test", cmd.Name())
	}
	return nil
}

func (f *runFlags) run(cmd *cobra.Command, ref string, command []string) error {
	report, err := openReport(f.report)
	if err != nil {
		return err
	}
	f.options.Args = command
	if report != nil {
		defer report.Close()
		f.options.Protect = append(f.options.Protect, f.report)
	}
	var result *runner.Result
	b, err := f.load(ref)
	if err == nil {
		err = errors.Join(f.network.apply(&f.options), f.observe.apply(b, &f.options), f.runtime.apply(&f.options))
	}
	if err == nil {
		if result, err = foreground.Run(cmd.Context(), b, f.options); err == nil {
			f.observe.conclude(result)
		}
	}
	if err != nil {
		printError(os.Stderr, err)
		result = notStarted(err)
	}
	if err := writeReport(report, result); err != nil {
		return err
	}
	return exitStatus(result.Exit)
}

// load gives the bundle to run, and has the files that it came from protected.
func (f *runFlags) load(ref string) (*bundle.Bundle, error) {
	source, err := loadPolicy(ref, f.vars)
	if err != nil {
		return nil, err
	}
	if source.Bundle != nil {
		f.options.Protect = append(f.options.Protect, ref)
		return source.Bundle, nil
	}
	// The name that was given may be a link to the file that was read.
	named, _ := lang.SplitRef(ref)
	f.options.Protect = append(append(f.options.Protect, named), source.File.Files...)
	return compile.ForLaunch(source.Policy)
}

func notStarted(err error) *runner.Result {
	failed, ok := errors.AsType[*runner.StartError](err)
	if !ok {
		failed = &runner.StartError{Cause: runner.Refused, Err: err}
	}
	return &runner.Result{Exit: failed.Exit(), Cause: failed.Cause, Message: err.Error(), Denials: []runner.Denial{}, Warnings: []string{}}
}

// openReport opens the report before the run, so that a bad path costs no work and
// the workload cannot put a link in its place.
func openReport(name string) (*os.File, error) {
	if name == "" {
		return nil, nil
	}
	file, err := os.Create(name)
	if err != nil {
		return nil, fmt.Errorf("cannot write the report: %w", err)
	}
	return file, nil
}

func writeReport(file *os.File, result *runner.Result) error {
	if file == nil {
		return nil
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(struct {
		Version int `json:"version"`
		*runner.Result
	}{1, result}); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	return nil
}
