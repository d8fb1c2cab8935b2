package main

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// networkFlags are the flags of run that concern the proxy.
type networkFlags struct{ resolve, roots []string }

func (f *networkFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.resolve, "resolve", nil, "replace the lookup of a name, as `HOST=ADDRESS` (repeatable)")
	cmd.Flags().StringArrayVar(&f.roots, "ca", nil, "also trust servers signed by a certificate in `FILE` (repeatable)")
}

func (f *networkFlags) apply(options *runner.Options) error {
	for _, pair := range f.resolve {
		name, address, _ := strings.Cut(pair, "=")
		addr, err := netip.ParseAddr(strings.Trim(address, "[]"))
		if _, badName := policy.ParseHost(name); err != nil || badName != nil {
			return fmt.Errorf("--resolve %q is not HOST=ADDRESS, as in api.example.com=127.0.0.1", pair)
		}
		if options.Resolve == nil {
			options.Resolve = map[string][]netip.Addr{}
		}
		options.Resolve[name] = append(options.Resolve[name], addr)
	}
	for _, file := range f.roots {
		text, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("--ca: %w", err)
		}
		if !bytes.Contains(text, []byte("-----BEGIN CERTIFICATE-----")) {
			return fmt.Errorf("--ca: %s holds no certificate in PEM form; openssl x509 -inform der -in FILE converts one", file)
		}
		options.Roots = append(append(options.Roots, text...), '\n')
		// A workload that could add a root would choose whom its next run trusts with secrets.
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			options.Protect = append(options.Protect, file)
		}
	}
	return nil
}
