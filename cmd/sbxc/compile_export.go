package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/output/exportdir"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

const allGaps = "all"

// exportFlags are the flags of sbxc compile that apply to exports.
type exportFlags struct {
	target, user string
	accept       []string
	options      export.Options
}

func (f *exportFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.target, "target", "", "export to `NAME`: oci, docker, kubernetes, systemd, apparmor, deno or nftables")
	flags.StringSliceVar(&f.accept, "accept-gaps", nil, "export even though these `FEATURES` have gaps; with no value, accept all gaps")
	flags.Lookup("accept-gaps").NoOptDefVal = allGaps
	flags.StringVar(&f.options.Workspace, "workspace", "", "the `DIR` that ./ means on the machine that runs the export")
	flags.StringVar(&f.options.Home, "home", "", "the `DIR` that ~/ means on the machine that runs the export")
	flags.StringVar(&f.options.Image, "image", "", "the container's `IMAGE` (docker, kubernetes; default debian:stable-slim)")
	flags.StringVar(&f.options.Rootfs, "rootfs", "", "the `DIR` of an unpacked image (oci; default rootfs, in the export)")
	flags.StringVar(&f.options.Claim, "claim", "", "the `NAME` of the PersistentVolumeClaim that contains ./ (kubernetes)")
	flags.StringVar(&f.user, "user", "", "the `UID[:GID]` that runs a container (default 1000:1000)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("target", func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
		for _, target := range compile.Targets() {
			names = append(names, string(target))
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}))
}

// check rejects an export flag without --target, which would otherwise be ignored silently.
func (f *exportFlags) check(cmd *cobra.Command) error {
	for _, name := range []string{"target", "accept-gaps", "workspace", "home", "image", "rootfs", "claim", "user"} {
		if f.target == "" && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s applies only to exports; name a target with --target", name)
		}
	}
	return nil
}

func (f *exportFlags) run(cmd *cobra.Command, p *policy.Policy, dir string, command []string) error {
	accepted, err := f.accepted()
	if err != nil {
		return err
	}
	options, err := f.resolve(command)
	if err != nil {
		return err
	}
	result, err := compile.Export(p, compile.Target(f.target), options)
	if errors.Is(err, export.ErrNoLayout) {
		return fmt.Errorf("%w, as in --workspace . --home ~", err)
	} else if err != nil {
		return err
	}
	if err := exportdir.Write(cmd.ErrOrStderr(), exportdir.Request{Policy: p, Target: f.target, Options: options, Accepted: accepted, Dir: dir}, result); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "exported %q for %s to %s (gaps: %d)\n", p.Name, f.target, plain.Line(dir), len(result.Gaps))
	return nil
}

func (f *exportFlags) accepted() ([]export.Feature, error) {
	var features []export.Feature
	for _, name := range f.accept {
		if name == allGaps {
			features = append(features, export.Features()...)
			continue
		}
		if !slices.Contains(export.Features(), export.Feature(name)) {
			return nil, fmt.Errorf("--accept-gaps: unknown feature %q; the features are %s", name, strings.Trim(fmt.Sprint(export.Features()), "[]"))
		}
		features = append(features, export.Feature(name))
	}
	return features, nil
}

func (f *exportFlags) resolve(command []string) (o export.Options, err error) {
	o = f.options
	o.Command = command
	for _, dir := range []*string{&o.Workspace, &o.Home, &o.Rootfs} {
		if strings.HasPrefix(*dir, "~") {
			return o, fmt.Errorf("the shell did not expand %q; separate the flag from its value with a space, or use $HOME", *dir)
		} else if *dir != "" {
			if *dir, err = filepath.Abs(*dir); err != nil {
				return o, err
			}
		}
	}
	if f.user != "" {
		user, group, both := strings.Cut(f.user, ":")
		if !both {
			group = user
		}
		uid, err1 := strconv.ParseUint(user, 10, 31)
		gid, err2 := strconv.ParseUint(group, 10, 31)
		if errors.Join(err1, err2) != nil {
			return o, fmt.Errorf("--user takes numbers, as in 1000 or 1000:1000, not %q", f.user)
		}
		o.User = &export.User{UID: uint32(uid), GID: uint32(gid)}
	}
	return o, nil
}
