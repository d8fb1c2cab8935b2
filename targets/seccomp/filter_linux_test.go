//go:build cgo

package seccomp

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

var auditArches = map[bundle.Arch]uint32{bundle.AMD64: unix.AUDIT_ARCH_X86_64, bundle.ARM64: unix.AUDIT_ARCH_AARCH64}

func verdictsOf(t *testing.T, p *policy.Policy) map[string]policy.SyscallVerdict {
	t.Helper()
	list, err := p.SyscallFilter()
	if err != nil {
		t.Fatal(err)
	}
	verdicts := map[string]policy.SyscallVerdict{}
	for _, v := range list {
		verdicts[v.Name] = v
	}
	return verdicts
}

// policies returns the default policy, then random ones.
func policies(n int) []*policy.Policy {
	r, all := rand.New(rand.NewPCG(1, 2)), []*policy.Policy{{}}
	for len(all) < n {
		all = append(all, randomPolicy(r))
	}
	return all
}

func TestFilterAgreesWithTheModel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	classes := argumentClasses()
	type checkedCall struct {
		arch    bundle.Arch
		verdict policy.SyscallVerdict
	}
	seen, checks := map[checkedCall]bool{}, map[policy.ArgumentCheck]bool{}
	for _, p := range policies(40) {
		verdicts := verdictsOf(t, p)
		for arch, audit := range auditArches {
			m, names := load(t, p, arch), maps.Collect(arch.Syscalls())
			for _, number := range m.numbers() {
				v := verdicts[names[number]]
				if checks[v.Check] = true; v.Check == policy.AnyArguments {
					want := expected(v, arguments{})
					// Number -1 is not a call: a tracer sets it to skip one.
					if arch == bundle.AMD64 && number >= x32Bit && number != math.MaxUint32 {
						want = killed
					}
					if got := m.runWithoutArgs(audit, number); got != want {
						t.Fatalf("%s: %d %s returns %#x, want %#x, under %+v", arch, number, v.Name, got, want, p.Syscalls)
					}
					continue
				}
				// A call is tried with every argument class the first time that it has a
				// check, and with a sample after that.
				step := 1
				if seen[checkedCall{arch, v}] {
					step = 101
				}
				seen[checkedCall{arch, v}] = true
				for i := r.IntN(step); i < len(classes); i += step {
					if got, want := m.run(audit, number, classes[i]), expected(v, classes[i]); got != want {
						t.Fatalf("%s: %d %s%#x returns %#x, want %#x, under %+v", arch, number, v.Name, classes[i], got, want, p.Syscalls)
					}
				}
			}
		}
	}
	if len(checks) != 10 {
		t.Errorf("the policies reached only these checks: %v", checks)
	}
}

func TestFilterAgreesWithDecide(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 40 {
		p := randomPolicy(r)
		p.Syscalls.Deny = append(p.Syscalls.Deny, policy.SyscallRule{Name: "@io_uring"})
		decider := p.Decider(policy.Layout{})
		for arch, audit := range auditArches {
			run := load(t, p, arch).run
			for number, name := range arch.Syscalls() {
				can := slices.ContainsFunc([]arguments{{}, {unix.AF_UNIX, unix.MFD_NOEXEC_SEAL}, {unix.CLONE_THREAD}},
					func(args arguments) bool { return run(audit, number, args) == allowed })
				if decision := decider.Decide(policy.Access{Verb: policy.Syscall, Name: name}); can != (decision.Effect == policy.Allow) {
					t.Fatalf("%s: %s passes: %v, but Decide returns %+v", arch, name, can, decision)
				}
				if name != "clone" && name != "fork" && name != "vfork" {
					continue
				}
				can = run(audit, number, arguments{uint64(unix.SIGCHLD)}) == allowed
				if decision := decider.Decide(policy.Access{Verb: policy.Spawn}); can != (decision.Effect == policy.Allow) {
					t.Fatalf("%s: %s spawns: %v, but Decide returns %+v", arch, name, can, decision)
				}
			}
		}
	}
}

func TestForeignCallsKill(t *testing.T) {
	foreign := []uint32{0, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM, unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_AARCH64, unix.AUDIT_ARCH_RISCV64}
	for _, p := range policies(8) {
		for arch, own := range auditArches {
			m, audits := load(t, p, arch), slices.Clone(foreign)
			for bit := range 32 {
				audits = append(audits, own^1<<bit)
			}
			for _, number := range m.numbers() {
				for _, audit := range audits {
					if got := m.runWithoutArgs(audit, number); audit != own && got != killed {
						t.Fatalf("%s: call %d of architecture %#x returns %#x", arch, number, audit, got)
					}
				}
			}
		}
	}
}

// Every request below 2^16 is tried, which includes both refused requests and all terminal
// requests. Above that, each bit has its own rule, which the argument classes cover.
func TestOnlyTwoIoctlsAreRefused(t *testing.T) {
	run := load(t, &policy.Policy{}, bundle.AMD64).run
	const ioctl = 16
	var got []uint64
	for request := range uint64(1 << 16) {
		if run(unix.AUDIT_ARCH_X86_64, ioctl, arguments{0, request | 1<<40}) != allowed {
			got = append(got, request)
		}
	}
	if !slices.Equal(got, []uint64{unix.TIOCSTI, unix.TIOCLINUX}) {
		t.Errorf("refused requests: %#x", got)
	}
}

// A runtime may try the entries in any order, so all that match must agree.
func TestProfileAgreesWithTheModel(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	classes := argumentClasses()
	for range 4 {
		p := randomPolicy(r)
		profile, err := Profile(p)
		if err != nil {
			t.Fatal(err)
		}
		for name, v := range verdictsOf(t, p) {
			entries := slices.DeleteFunc(slices.Clone(profile.Syscalls), func(e specs.LinuxSyscall) bool { return !slices.Contains(e.Names, name) })
			tried := classes
			if v.Check == policy.AnyArguments {
				tried = classes[:1]
			}
			for _, args := range tried {
				if got, want := actions(entries, args), expected(v, args); !slices.Equal(got, []uint32{want}) {
					t.Fatalf("%s%#x returns %#x, want %#x", name, args, got, want)
				}
			}
		}
	}
}

func actions(entries []specs.LinuxSyscall, args arguments) (all []uint32) {
	fails := func(c specs.LinuxSeccompArg) bool {
		switch arg := args[c.Index]; c.Op {
		case specs.OpMaskedEqual:
			return arg&c.Value != c.ValueTwo
		case specs.OpEqualTo:
			return arg != c.Value
		case specs.OpNotEqual:
			return arg == c.Value
		case specs.OpGreaterThan:
			return arg <= c.Value
		}
		panic(c.Op)
	}
	for _, entry := range entries {
		switch {
		case slices.ContainsFunc(entry.Args, fails):
		case entry.Action == specs.ActAllow:
			all = append(all, allowed)
		default:
			all = append(all, unix.SECCOMP_RET_ERRNO|uint32(*entry.ErrnoRet))
		}
	}
	if all == nil {
		return []uint32{absent}
	}
	return slices.Compact(all)
}

func TestNumbersMatchLibseccomp(t *testing.T) {
	numbered := map[string]bool{}
	for arch := range auditArches {
		target, _ := libseccomp.GetArchFromString(string(arch))
		for number, name := range arch.Syscalls() {
			numbered[name] = true
			theirs, err := libseccomp.GetSyscallFromNameByArch(name, target)
			if err == nil && theirs >= 0 && uint32(theirs) != number || err != nil && number < firstRecent {
				t.Errorf("%s: %s is %d here, and %d in libseccomp (%v)", arch, name, number, theirs, err)
			}
		}
	}
	if names := slices.Sorted(slices.Values(policy.SyscallNames())); !slices.Equal(names, slices.Sorted(maps.Keys(numbered))) {
		t.Errorf("the model has %d names and the tables %d, or they differ", len(names), len(numbered))
	}
}
