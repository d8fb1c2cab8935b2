package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/audit"
)

func init() { commands = append(commands, auditCommand) }

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit show|verify [FILE]",
		Short:   "Read and check the audit log",
		Long:    "Every run is recorded in sbxc/audit.jsonl in the XDG state directory, or in the file that --audit names.",
		Example: "  sbxc audit show --since 1h\n  sbxc audit verify",
		RunE:    func(*cobra.Command, []string) error { return errors.New("write sbxc audit show, or sbxc audit verify") },
	}
	cmd.AddCommand(auditShowCommand(), auditVerifyCommand())
	return cmd
}

func auditShowCommand() *cobra.Command {
	var filter audit.Filter
	var format string
	cmd := &cobra.Command{
		Use:     "show [FILE]",
		Short:   "List the records that match every filter",
		Example: "  sbxc audit show --since 1h --event denied,failed\n  sbxc audit show --tenant acme --format json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != "text" && format != "json" {
				return fmt.Errorf("there is no format %q; write text or json", format)
			}
			return readLog(cmd, args, func(log io.Reader) error { return audit.Show(cmd.OutOrStdout(), log, filter, format == "json") })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&format, "format", "text", "the `FORMAT`: text, or json for the lines as they are in the log")
	flags.StringVar(&filter.Run, "run", "", "the run whose id starts with `ID`")
	flags.StringVar(&filter.Policy, "policy", "", "runs of the policy with this `NAME`")
	flags.StringVar(&filter.User, "user", "", "runs for the user with this `NAME`")
	flags.StringVar(&filter.Tenant, "tenant", "", "runs of the tenant with this `NAME`")
	flags.Func("label", "runs with the label `KEY=VALUE` (repeatable)", filter.Labels.Add)
	flags.Func("since", "records from this `TIME` on: a date, an RFC 3339 time, or how long ago (90m)", setTime(&filter.Since))
	flags.Func("until", "records before this `TIME`", setTime(&filter.Until))
	flags.Func("event", "records of these `EVENTS`, such as denied,failed", func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			if !slices.Contains(audit.Events(), audit.Event(name)) {
				return fmt.Errorf("the events are %s", strings.Trim(fmt.Sprint(audit.Events()), "[]"))
			}
			filter.Events = append(filter.Events, audit.Event(name))
		}
		return nil
	})
	return cmd
}

func setTime(moment *time.Time) func(string) error {
	return func(text string) (err error) {
		*moment, err = audit.ParseTime(text, time.Now())
		return err
	}
}

func auditVerifyCommand() *cobra.Command {
	var anchors []audit.Link
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check that no record was edited, removed or reordered",
		Long: "Verify follows the hash chain, and prints its head. Store the head elsewhere and pass it to --anchor later:\n" +
			"that is the only way to detect a truncated or rewritten log. It exits with 1 if the log is damaged.",
		Example: "  sbxc audit verify > head.txt\n  sbxc audit verify --anchor \"$(cat head.txt)\"",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return readLog(cmd, args, func(log io.Reader) error {
				head, torn, err := audit.Verify(log, anchors...)
				if err != nil {
					return err
				} else if torn {
					fmt.Fprintln(cmd.ErrOrStderr(), "sbxc: warning: the last line is unfinished, as when a run is killed while it writes; the next run repairs it")
				}
				fmt.Fprintf(cmd.ErrOrStderr(), "sbxc: the chain of %d records is intact\n", head.Seq)
				fmt.Fprintln(cmd.OutOrStdout(), head)
				return nil
			})
		},
	}
	cmd.Flags().Func("anchor", "a `HEAD` printed earlier, which the log must still contain (repeatable)", func(text string) error {
		anchor, err := audit.ParseLink(text)
		anchors = append(anchors, anchor)
		return err
	})
	return cmd
}

// readLog reads the named log or the default one, and reports damage with the exit status of a finding.
func readLog(cmd *cobra.Command, args []string, read func(io.Reader) error) error {
	name, err := audit.DefaultFile(os.Getenv)
	if len(args) > 0 {
		name = args[0]
	} else if err != nil {
		return err
	}
	log, err := audit.Open(name)
	if err != nil {
		return err
	}
	defer log.Close()
	err = read(log)
	if _, damaged := errors.AsType[*audit.Damage](err); damaged {
		printError(cmd.ErrOrStderr(), fmt.Errorf("%s: %w", name, err))
		return cli.ErrFinding
	}
	return err
}
