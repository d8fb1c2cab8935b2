// Command sbxc-run runs bundles as sbxc does. It has no compiler, so it is smaller and starts sooner.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	_ "github.com/sbxc/sbxc/cmd/internal/early" // for its initialiser
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/runner"
)

// version is set by the linker in a packaged build.
var version = "devel"

func main() {
	runner.Init()
	root := &cobra.Command{
		Use:   "sbxc-run",
		Short: "Run compiled sandbox policies",
		Long: "sbxc-run has the commands of sbxc that run a bundle. POLICY must be a bundle's directory, which sbxc compile\n" +
			"or sbxc pull makes. There is no --var, --var-file or --boundary.",
		Example: "  sbxc-run run agent.bundle -- make test",
	}
	root.AddCommand(cli.Commands(func(cmd *cobra.Command, r *launch.Request) {
		r.Compiler, r.Audit.Release = launch.BundlesOnly{}, version
		cli.AddCommonFlags(cmd, r)
		cli.AddSandboxFlags(cmd, r)
	})...)
	os.Exit(cli.Program{Version: version}.Execute(root))
}
