package cli

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// AddCommonFlags adds the flags that every launch has.
func AddCommonFlags(cmd *cobra.Command, r *launch.Request) {
	flags := cmd.Flags()
	flags.StringVar(&r.Options.Workspace, "workspace", "", "the `DIR` that ./ means (default: the current directory)")
	flags.StringVar(&r.Audit.File, "audit", "", "record the run in `FILE` (default: sbxc/audit.jsonl in the XDG state directory; /dev/null keeps no record)")
	flags.BoolVar(&r.Audit.Sync, "audit-sync", false, "wait until each audit record is on the disk")
	flags.StringVar(&r.Audit.User, "user", "", "the `NAME` of the run's user, for the audit log (default: $USER)")
	flags.StringVar(&r.Options.Tenant, "tenant", "", "the `NAME` of the run's tenant, for the audit log, pools and state")
	flags.Func("label", "add `KEY=VALUE` to the run's audit records (repeatable)", r.Audit.Labels.Add)
	flags.Func("resolve", "replace the lookup of a name, as `HOST=ADDRESS` (repeatable)", addHost(&r.Options.Resolve))
	flags.StringArrayVar(&r.CAFiles, "ca", nil, "also trust servers signed by a certificate in `FILE` (repeatable)")
	flags.Func("approver", "ask the shell command `CMD` in place of the terminal: JSON on its standard input, and status 0 approves", SetNonEmpty(&r.Approver, "a command"))
}

// AddSandboxFlags adds the flags that every launch has but that of sbxc learn.
func AddSandboxFlags(cmd *cobra.Command, r *launch.Request) {
	flags := cmd.Flags()
	flags.Func("signers", "run only a bundle signed by a key in `FILE`, of ssh-keygen's allowed_signers format", SetNonEmpty(&r.Signers, "a file"))
	AddDigestFlag(cmd, &r.Trust)
	AddRequireFlag(cmd, &r.Trust)
	flags.BoolVar(&r.Options.AllowHome, "allow-home", false, "let a grant cover the whole home directory")
	flags.BoolVar(&r.Options.Strict, "strict", false, "refuse the run unless the kernel enforces every quota")
	flags.StringVar(&r.Options.CgroupParent, "cgroup-parent", "", "make the sandbox's cgroup beneath `DIR`")
	flags.StringVar((*string)(&r.Options.Runtime), "runtime", "", "start the command through the runtime `NAME`: runc, crun, runsc or qemu")
	AddMicroVMFlags(cmd, &r.Options)
	flags.StringVar(&r.Options.RootFS, "rootfs", "", "use the image unpacked in `DIR` in place of the system base")
}

// AddMicroVMFlags adds --accel and --guest.
func AddMicroVMFlags(cmd *cobra.Command, options *runner.Options) {
	cmd.Flags().StringVar((*string)(&options.Accel), "accel", "", "run a microVM with `NAME`: kvm, the default, or tcg for software emulation")
	cmd.Flags().StringVar(&options.Guest, "guest", "", "the `DIR` with a microVM's kernel (default: microvm beside this program)")
}

func addHost(hosts *map[string][]netip.Addr) func(string) error {
	return func(pair string) error {
		name, address, _ := strings.Cut(pair, "=")
		addr, err := netip.ParseAddr(strings.Trim(address, "[]"))
		if _, badName := policy.ParseHost(name); err != nil || badName != nil {
			return fmt.Errorf("%q is not HOST=ADDRESS, as in api.example.com=127.0.0.1", pair)
		}
		if *hosts == nil {
			*hosts = map[string][]netip.Addr{}
		}
		(*hosts)[name] = append((*hosts)[name], addr)
		return nil
	}
}
