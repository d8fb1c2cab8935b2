// Command sbxc-run runs bundles as sbxc does. It has no compiler, so it is smaller and starts sooner.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	_ "github.com/sbxc/sbxc/cmd/internal/early" // for its initialiser
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/runner"
)

// version is set by the linker in a packaged build.
var version = "devel"

// forBundles adapts the help of sbxc's commands.
var forBundles = strings.NewReplacer("sbxc ", "sbxc-run ", "POLICY", "BUNDLE", "a policy or a bundle", "a bundle",
	"sandbox.sbx", "agent.bundle", "tools.sbx:summarise", "summarise.bundle")

func main() {
	runner.Init()
	root := &cobra.Command{
		Use:   "sbxc-run",
		Short: "Run compiled sandbox policies",
		Long: "sbxc-run has the commands of sbxc that run a bundle, which is a directory that sbxc compile or sbxc pull makes.\n" +
			"Where a message names one of these commands of sbxc, that of sbxc-run does the same.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("sbxc-run has no command %q; sbxc has all others, and sbxc-run --help lists these", args[0])
			}
			return nil
		},
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		Example: "  sbxc-run run agent.bundle -- make test",
	}
	root.AddCommand(cli.Commands(func(cmd *cobra.Command, r *launch.Request) {
		r.Compiler, r.Audit.Release = launch.BundlesOnly{}, version
		cli.AddCommonFlags(cmd, r)
		cli.AddSandboxFlags(cmd, r)
	})...)
	for _, cmd := range root.Commands() {
		for _, text := range []*string{&cmd.Use, &cmd.Short, &cmd.Long, &cmd.Example} {
			*text = forBundles.Replace(*text)
		}
	}
	os.Exit(cli.Program{Version: version}.Execute(root))
}
