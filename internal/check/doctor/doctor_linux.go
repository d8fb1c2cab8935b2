package doctor

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// State is how well a machine supports a layer.
type State string

// These are the states. A run that needs a Missing layer is refused.
const (
	OK      State = "ok"
	Limited State = "limited"
	Absent  State = "absent"
	Missing State = "MISSING"
)

// Finding is the state of one layer, with its detail or its fix.
type Finding struct {
	Layer  string
	State  State
	Detail string
}

// Findings are in the order in which they are printed.
type Findings []Finding

// Healthy reports whether every required layer is present.
func (f Findings) Healthy() bool {
	return !slices.ContainsFunc(f, func(one Finding) bool { return one.State == Missing })
}

// Print writes a line for each layer.
func (f Findings) Print(w io.Writer) {
	for _, one := range f {
		fmt.Fprintf(w, "%-8s %-17s %s\n", one.State, one.Layer, plain.Line(one.Detail))
	}
}

const (
	quotaPolicy = `quota {
  memory     = "512MiB"
  processes  = 256
  cpu        = 1
  disk_read  = "1GB/s"
  disk_write = "1GB/s"
}`
	egressPolicy = `capabilities = ["full_network"]
egress "probe" { hosts = ["example.com"] }`
	writePolicy = `capabilities = ["full_file"]
paths { write = ["./"] }`
)

// Examine tries each layer by running true in a sandbox, in a temporary directory. Of the options it uses the cgroup parent and
// those of a microVM.
func Examine(ctx context.Context, options runner.Options) (Findings, error) {
	dir, err := os.MkdirTemp("", "sbxc-doctor-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	p := prober{ctx: ctx, dir: dir, cgroupParent: options.CgroupParent}
	result, err := p.try(quotaPolicy, runner.Options{})
	if err != nil {
		return Findings{{"namespaces", Missing, err.Error()}, landlock()}, nil
	}
	findings := Findings{
		{"namespaces", OK, "user, mount, pid, ipc, uts, network and cgroup"},
		landlock(),
		{"seccomp", OK, "the filter loads"},
		p.check("network", Missing, "nftables redirects connections to the egress proxy", egressPolicy, runner.Options{}),
	}
	findings = append(findings, quotas(result)...)
	findings = append(findings, ebpf(result), p.check("staging", Absent, "overlayfs supports --dry-run and --review", writePolicy, runner.Options{DryRun: true}))
	for _, runtime := range []runner.Runtime{runner.Runc, runner.Crun, runner.Runsc} {
		findings = append(findings, p.check(string(runtime), Absent, "--runtime "+string(runtime)+" starts", "", runner.Options{Runtime: runtime}))
	}
	return append(findings, p.microVM(runner.Options{Runtime: runner.QEMU, Accel: options.Accel, Guest: options.Guest})), nil
}

// microVM boots a machine only if an accelerator is named, since that takes seconds.
func (p prober) microVM(options runner.Options) Finding {
	if options.Accel != "" {
		return p.check("microvm", Absent, "a microVM starts with --accel "+string(options.Accel), "", options)
	}
	b, err := p.compile("")
	if options.Workspace = p.dir; err == nil {
		_, err = runner.Resolve(b, options)
	}
	if err != nil {
		return Finding{"microvm", Absent, err.Error()}
	}
	return Finding{"microvm", OK, "QEMU, the guest and KVM are present; --accel kvm also starts a machine"}
}

type prober struct {
	ctx               context.Context
	dir, cgroupParent string
}

func (p prober) check(layer string, otherwise State, detail, body string, options runner.Options) Finding {
	if _, err := p.try(body, options); err != nil {
		return Finding{layer, otherwise, err.Error()}
	}
	return Finding{layer, OK, detail}
}

func (p prober) compile(body string) (*bundle.Bundle, error) {
	source := p.dir + "/doctor.sbx"
	if err := os.WriteFile(source, []byte("policy \"doctor\" {\n"+body+"\n}\n"), 0o600); err != nil {
		return nil, err
	}
	file, err := lang.Load(source, lang.Options{})
	if err != nil {
		return nil, err
	}
	return compile.ForLaunch(file.Policies[0])
}

func (p prober) try(body string, options runner.Options) (*runner.Result, error) {
	b, err := p.compile(body)
	if err != nil {
		return nil, err
	}
	options.Args, options.Workspace, options.CgroupParent = []string{"true"}, p.dir, p.cgroupParent
	result, err := runner.Run(p.ctx, b, options)
	if err == nil && result.Exit != 0 {
		err = fmt.Errorf("true exited with status %d in the sandbox %s", result.Exit, result.Message)
	}
	return result, err
}

func landlock() Finding {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch version := fmt.Sprintf("ABI %d", abi); {
	case errno != 0:
		return Finding{"landlock", Missing, "add landlock to the kernel's lsm= boot option"}
	case abi < 2:
		return Finding{"landlock", Limited, version + ": a rename across directories fails with EXDEV; Linux 5.19 fixes that"}
	case abi < 9:
		return Finding{"landlock", Limited, version + ": a host socket inside a path grant is masked only if it exists at launch; ABI 9 refuses every one"}
	default:
		return Finding{"landlock", OK, version}
	}
}

func quotas(result *runner.Result) (findings Findings) {
	for _, name := range slices.Sorted(maps.Keys(result.Enforcement.Quotas)) {
		enforcer := result.Enforcement.Quotas[name]
		finding := Finding{"quota." + string(name), OK, string(enforcer)}
		switch {
		case enforcer == runner.ByWatchdog:
			finding.State = Limited
		case enforcer == runner.ByNothing:
			finding.State, finding.Detail = Absent, "not enforced"
		case enforcer == runner.ByCgroupV1 && name == policy.QuotaDiskWrite:
			finding.State, finding.Detail = Limited, "cgroup v1 limits only direct and synchronous writes; boot with cgroup v2"
		}
		findings = append(findings, finding)
	}
	if problem := result.Enforcement.CgroupProblem; problem != "" {
		findings = append(Findings{{"cgroups", Limited, problem + " (see --cgroup-parent)"}}, findings...)
	}
	return findings
}

func ebpf(result *runner.Result) Finding {
	if result.Enforcement.EBPF {
		return Finding{"ebpf", OK, "active: devices, connect and sendmsg are checked a second time"}
	}
	return Finding{"ebpf", Absent, "not active: this second check needs root and a mounted cgroup v2"}
}
