//go:build cgo

package seccomp

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

var auditArches = map[bundle.Arch]uint32{bundle.AMD64: unix.AUDIT_ARCH_X86_64, bundle.ARM64: unix.AUDIT_ARCH_AARCH64}

// interpret compiles the policy and gives a function that runs its filter.
func interpret(t *testing.T, p *policy.Policy, arch bundle.Arch) func(audit, number uint32, args arguments) uint32 {
	t.Helper()
	code, err := Filter(p, arch)
	if err != nil {
		t.Fatal(err)
	}
	raw := make([]bpf.RawInstruction, len(code)/8)
	if _, err := binary.Decode(code, binary.LittleEndian, raw); err != nil {
		t.Fatal(err)
	}
	program, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	var data [64]byte
	return func(audit, number uint32, args arguments) uint32 {
		// The interpreter loads words as a packet holds them, big end first.
		binary.BigEndian.PutUint32(data[0:], number)
		binary.BigEndian.PutUint32(data[4:], audit)
		for i, arg := range args {
			binary.BigEndian.PutUint32(data[16+8*i:], uint32(arg))
			binary.BigEndian.PutUint32(data[20+8*i:], uint32(arg>>32))
		}
		answer, err := vm.Run(data[:])
		if err != nil {
			t.Fatal(err)
		}
		return uint32(answer)
	}
}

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

func TestFilterAgreesWithTheModel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	classes := argumentClasses()
	checked := map[policy.ArgumentCheck]bool{}
	for round := range 40 {
		p := &policy.Policy{}
		if round > 0 {
			p = randomPolicy(r)
		}
		verdicts := verdictsOf(t, p)
		for arch, audit := range auditArches {
			run := interpret(t, p, arch)
			facts, _ := architectureOf(arch)
			names := maps.Collect(facts.each)
			for number := range uint32(1024) {
				v := verdicts[names[number]]
				checked[v.Check] = true
				// The default policy meets every class; the others a sample.
				step := 5000
				if v.Check != policy.AnyArguments {
					step = 1 + 30*min(round, 1)
				}
				for i := r.IntN(step); i < len(classes); i += step {
					if got, want := run(audit, number, classes[i]), expected(v, classes[i]); got != want {
						t.Fatalf("%s: %d %s%#x gives %#x, want %#x, under %+v", arch, number, v.Name, classes[i], got, want, p.Syscalls)
					}
				}
			}
		}
	}
	if len(checked) != 10 {
		t.Errorf("the policies reached only these checks: %v", checked)
	}
}

func TestFilterAgreesWithDecide(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 40 {
		p := randomPolicy(r)
		p.Syscalls.Deny = append(p.Syscalls.Deny, policy.SyscallRule{Name: "@io_uring"})
		decider := p.Decider(policy.Layout{})
		for arch, audit := range auditArches {
			run := interpret(t, p, arch)
			facts, _ := architectureOf(arch)
			for number, name := range facts.each {
				can := slices.ContainsFunc([]arguments{{}, {unix.AF_UNIX, unix.MFD_NOEXEC_SEAL}, {unix.CLONE_THREAD}},
					func(args arguments) bool { return run(audit, number, args) == allowed })
				if says := decider.Decide(policy.Access{Verb: policy.Syscall, Name: name}); can != (says.Effect == policy.Allow) {
					t.Fatalf("%s: %s passes: %v, but Decide says %+v", arch, name, can, says)
				}
				if name != "clone" && name != "fork" && name != "vfork" {
					continue
				}
				can = run(audit, number, arguments{uint64(unix.SIGCHLD)}) == allowed
				if says := decider.Decide(policy.Access{Verb: policy.Spawn}); can != (says.Effect == policy.Allow) {
					t.Fatalf("%s: %s spawns: %v, but Decide says %+v", arch, name, can, says)
				}
			}
		}
	}
}

func TestForeignCallsKill(t *testing.T) {
	const x32 = 0x40000000
	for arch, own := range auditArches {
		run := interpret(t, &policy.Policy{}, arch)
		for number := range uint32(1024) {
			for _, audit := range []uint32{unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM, unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_AARCH64, 0} {
				if got := run(audit, number, arguments{}); audit != own && got != killed {
					t.Fatalf("%s: call %d of architecture %#x gives %#x", arch, number, audit, got)
				}
			}
			want := map[bundle.Arch]uint32{bundle.AMD64: killed, bundle.ARM64: absent}[arch]
			if got := run(own, number|x32, arguments{}); got != want {
				t.Fatalf("%s: x32 call %d gives %#x", arch, number, got)
			}
		}
	}
}

// Every request below 2^16 is tried, which holds both refused ones and all of the
// terminal's. Above that, each bit has its own rule, which the classes try.
func TestOnlyTwoIoctlsAreRefused(t *testing.T) {
	run := interpret(t, &policy.Policy{}, bundle.AMD64)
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
				if got, want := answers(entries, args), expected(v, args); !slices.Equal(got, []uint32{want}) {
					t.Fatalf("%s%#x gives %#x, want %#x", name, args, got, want)
				}
			}
		}
	}
}

func answers(entries []specs.LinuxSyscall, args arguments) (all []uint32) {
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

func TestNumbersAreTheLibrarys(t *testing.T) {
	numbered := map[string]bool{}
	for arch := range auditArches {
		facts, _ := architectureOf(arch)
		target, _ := libseccomp.GetArchFromString(string(arch))
		for number, name := range facts.each {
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
