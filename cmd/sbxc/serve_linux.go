package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/serve"
)

func init() { commands = append(commands, serveCommand) }

func serveCommand() *cobra.Command {
	var c serve.Config
	cmd := &cobra.Command{
		Use:   "serve --policies DIR --tokens FILE",
		Short: "Serve sandboxes to many tenants, through E2B's API",
		Long: "Each policy or bundle in the directory is a template. E2B's clients work with E2B_API_URL and\n" +
			"E2B_SANDBOX_URL set to the server's address, and E2B_API_KEY set to a tenant's token.",
		Example: "  sbxc serve --listen 127.0.0.1:8080 --policies templates --tokens tokens.txt",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			signals := make(chan os.Signal, 2)
			signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			// With SIGPIPE caught, the server outlives the reader of its log.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			c.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			return serve.Run(cmd.Context(), c, signals)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.Listen, "listen", "127.0.0.1:8080", "listen on `HOST:PORT`")
	flags.Func("policies", "the `DIR` of the templates", cli.SetNonEmpty(&c.Policies, "a directory"))
	flags.Func("tokens", "the `FILE` with a line TENANT sha256:HEX for each token", cli.SetNonEmpty(&c.Tokens, "a file"))
	flags.StringVar(&c.Workspaces, "workspaces", "", "make the workspaces in `DIR` (default: sbxc-workspaces in the XDG state directory)")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "serve HTTPS with the certificates in `FILE`")
	flags.StringVar(&c.TLSKey, "tls-key", "", "the `FILE` with the certificate's private key")
	flags.BoolVar(&c.BehindProxy, "behind-proxy", false, "allow plain HTTP on any address, because a proxy ends TLS")
	flags.IntVar(&c.TenantSandboxes, "tenant-sandboxes", 20, "let a tenant have `N` sandboxes at once")
	flags.IntVar(&c.TenantRequests, "tenant-requests", 256, "let a tenant have `N` requests and streams open at once")
	flags.DurationVar(&c.Drain, "drain", 25*time.Second, "after SIGTERM, wait this `DURATION` at most for open requests")
	flags.BoolVar(&c.Rules.AllowHostWrites, "allow-host-writes", false, "accept templates that write outside their workspace")
	flags.BoolVar(&c.Rules.AllowHostSockets, "allow-host-sockets", false, "accept templates that grant Unix sockets of the host")
	flags.BoolVar(&c.Rules.AllowLocalhost, "allow-localhost", false, "accept templates that grant the host's loopback")
	flags.Func("replica", "be the replica with the ordinal `N`, counted from 0", func(text string) error {
		ordinal, err := strconv.Atoi(text)
		if err != nil {
			return errors.New("give a whole number")
		}
		c.Replicas.Ordinal = &ordinal
		return nil
	})
	flags.StringSliceVar(&c.Replicas.Addresses, "replica-urls", nil, "the `URLS` of all replicas in order, with commas between them or a range such as {0..7}")
	flags.Func("replica-key", "the `FILE` with the secret key that all replicas share", cli.SetNonEmpty(&c.Replicas.KeyFile, "a file"))
	for _, name := range []string{"policies", "tokens"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}

	// The server chooses the workspace and the tenant of each sandbox.
	shared := &cobra.Command{}
	addLaunchFlags(shared, &c.Launch)
	shared.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "workspace" && flag.Name != "tenant" && flag.Name != "digest" {
			flags.AddFlag(flag)
		}
	})
	return cmd
}
