package boundary

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/bpf"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/syscallset"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/nftables"
)

const (
	releaseDir = "../../../test/compat/testdata/releases/e2689a4/project"

	allow  = 0x7fff0000
	refuse = 0x00050001
)

// released returns a bundle that the released sbxc compiled, and a boundary that it passes.
func released(t testing.TB) (*bundle.Bundle, *policy.Policy) {
	t.Helper()
	b, err := bundle.Read(releaseDir + "/agent")
	lab.Check(t, err)
	file, err := lang.Load(releaseDir+"/boundary.sbx", lang.Options{})
	lab.Check(t, err)
	return b, file.Policies[0]
}

func policyOf(t *testing.T, body string) *policy.Policy {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.sbx")
	lab.Check(t, os.WriteFile(path, []byte("policy \"test\" {\n"+body+"\n}\n"), 0o600))
	file, err := lang.Load(path, lang.Options{})
	lab.Check(t, err)
	return file.Policies[0]
}

func compiled(t testing.TB, p *policy.Policy) *bundle.Bundle {
	t.Helper()
	b, err := compile.Compile(p)
	lab.Check(t, err)
	return b
}

func check(b *bundle.Bundle, boundary *policy.Policy) error {
	return Check(b.Manifest.Policy, b, boundary, policy.AssumedLayout())
}

// expect checks that an error holds a text, or for no text that there is no error.
func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

type comparison struct {
	word  syscallset.Word
	value uint32
}

// prepend makes a filter return a value for the calls that pass every comparison.
func prepend(b *bundle.Bundle, arch bundle.Arch, value uint32, when ...comparison) {
	var code []bpf.Instruction
	for i, c := range when {
		code = append(code, bpf.LoadAbsolute{Off: 4 * uint32(c.word), Size: 4},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: c.value, SkipFalse: uint8(2*(len(when)-i) - 1)})
	}
	raw, _ := bpf.Assemble(append(code, bpf.RetConstant{Val: value}))
	prefix, _ := binary.Append(nil, binary.LittleEndian, raw)
	b.Seccomp[arch] = append(prefix, b.Seccomp[arch]...)
}

// override makes a filter return a value for one system call, with some arguments or all.
func override(b *bundle.Bundle, arch architecture, value uint32, name string, arguments ...comparison) {
	for number, candidate := range arch.Syscalls() {
		if candidate == name {
			prepend(b, arch.Arch, value, append(arguments, comparison{syscallset.Arch, arch.audit}, comparison{syscallset.Number, number})...)
		}
	}
}

// tighten changes the filters as a later sbxc might: it blocks one call and one ioctl.
func tighten(b *bundle.Bundle) {
	const tiocsetd = 0x5423
	for _, arch := range architectures {
		override(b, arch, refuse, "vmsplice")
		override(b, arch, refuse, "ioctl", comparison{syscallset.Low(1), tiocsetd})
	}
}

func TestReleasedBundlePassesAfterTheGeneratorChanges(t *testing.T) {
	for name, change := range map[string]func(*bundle.Bundle){
		"unchanged": func(*bundle.Bundle) {},
		"reordered": func(fresh *bundle.Bundle) {
			for _, arch := range architectures {
				override(fresh, arch, allow, "futex")
				override(fresh, arch, refuse, "ptrace")
			}
		},
		"tightened": tighten,
		"reworded": func(fresh *bundle.Bundle) {
			fresh.Manifest.Files.Guards[0].Why, fresh.Network.Ruleset.Steer[0].Comment = "reworded", "reworded"
		},
		"a new file in the system base": func(fresh *bundle.Bundle) {
			added := policy.Grant{Path: "/etc/added.conf", Backing: policy.BackedByHost, Rights: policy.MayRead, System: true}
			fresh.Manifest.Files.Mounts = slices.Insert(fresh.Manifest.Files.Mounts, 3, added)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, boundary := released(t)
			fresh := recompiled(t, b)
			change(fresh)
			expect(t, checkArtifacts(b, fresh, boundary), "")
		})
	}
}

// Once a later sbxc refuses a call to every policy, the policies no longer differ on it,
// and only the filter shows that the bundle breaks the boundary's rule.
func TestBoundaryCanForbidWhatTheReleaseAllowed(t *testing.T) {
	for _, rule := range []string{"vmsplice", "@io"} {
		b, boundary := released(t)
		fresh := recompiled(t, b)
		tighten(fresh)
		boundary.Syscalls.Deny = []policy.SyscallRule{{Name: rule}}
		expect(t, checkArtifacts(b, fresh, boundary), "seccomp-amd64.bpf allows the system call")
	}
}

func TestReleasedGrantNeedsTheBoundarysGrantToo(t *testing.T) {
	p := policyOf(t, `syscalls { allow = ["ptrace"] }`)
	b, fresh := compiled(t, p), compiled(t, p)
	override(fresh, architectures[0], refuse, "ptrace")
	expect(t, checkArtifacts(b, fresh, p), "")
	expect(t, checkArtifacts(b, fresh, policyOf(t, "")), "allows the system call ptrace")
}

func TestEditedFilterIsRefusedIfItAllowsMore(t *testing.T) {
	low, high := syscallset.Low, syscallset.High
	for _, arch := range architectures {
		for _, c := range []struct {
			value     uint32
			name      string
			arguments []comparison
			want      string
		}{
			{refuse, "socket", nil, ""},
			{allow, "ptrace", nil, arch.FilterFile() + " allows the system call ptrace,"},
			{0x7ffc0000, "bpf", nil, "the system call bpf"},
			{allow, "clone3", nil, "clone3"},
			{allow, "ioctl", []comparison{{low(1), 0x5412}, {high(1), 1}}, "ioctl with arg1 = 0x100005412"},
			{allow, "clone", []comparison{{low(0), 0x10000000}}, "clone with arg0 = 0x10000000"},
			{allow, "memfd_create", nil, "memfd_create"},
			{allow, "mount", []comparison{{high(5), 0xdeadbeef}, {2, 0x1234}}, "mount with arg5 = 0xdeadbeef00000000"},
		} {
			b, boundary := released(t)
			override(b, arch, c.value, c.name, c.arguments...)
			expect(t, check(b, boundary), c.want)
		}
		for want, edit := range map[string]func(*bundle.Bundle){
			"another architecture":   func(b *bundle.Bundle) { prepend(b, arch.Arch, allow, comparison{syscallset.Arch, 0x40000003}) },
			"system call 0x40000209": func(b *bundle.Bundle) { prepend(b, arch.Arch, allow, comparison{syscallset.Number, 0x40000209}) },
			"opcode 0x16":            func(b *bundle.Bundle) { b.Seccomp[arch.Arch] = []byte{0x16, 0, 0, 0, 0, 0, 0, 0} },
			"not a seccomp filter":   func(b *bundle.Bundle) { delete(b.Seccomp, arch.Arch) },
		} {
			b, boundary := released(t)
			edit(b)
			expect(t, check(b, boundary), want)
		}
	}
}

func TestEditedProfileIsRefusedIfItAllowsMore(t *testing.T) {
	entry := func(name, arguments string) string {
		return `"syscalls": [{"names": ["` + name + `"], "action": "SCMP_ACT_ALLOW", "args": [` + arguments + `]},`
	}
	const start, isUnix = `"syscalls": [`, `{"index": 0, "value": 1, "op": "SCMP_CMP_EQ"}`
	for _, c := range []struct{ before, after, want string }{
		{start, entry("socket", isUnix), ""},
		{start, entry("ptrace", ""), "seccomp.json allows the system call ptrace"},
		{start, entry("socket", `{"index": 0, "value": 1, "op": "SCMP_CMP_NE"}`), "allows the system call socket"},
		{start, entry("ptrace", `{"index": 0, "value": 0, "valueTwo": 1, "op": "SCMP_CMP_MASKED_EQ"}`), "allows the system call ptrace"},
		{start, entry("socket", isUnix+`, {"index": 0, "value": 17, "op": "SCMP_CMP_EQ"}`), "repeated condition"},
		{start, entry("socket", `{"index": 6, "value": 1, "op": "SCMP_CMP_EQ"}`), "argument 6"},
		{start, entry("socket", `{"index": 0, "value": 1, "op": "SCMP_CMP_GE"}`), "SCMP_CMP_GE"},
		{start, entry("socketcall", ""), "unknown system call"},
		{start, `"architectures": ["SCMP_ARCH_X86"], ` + start, "a setting"},
		{start, `"archMap": [], ` + start, "archMap"},
		{"SCMP_ACT_ERRNO", "SCMP_ACT_ALLOW", "default action"},
	} {
		b, boundary := released(t)
		b.SeccompProfile = bytes.Replace(b.SeccompProfile, []byte(c.before), []byte(c.after), 1)
		expect(t, check(b, boundary), c.want)
	}
}

func TestOtherEditedArtifactsAreRefused(t *testing.T) {
	mount := func(b *bundle.Bundle, path policy.Path) int {
		return slices.IndexFunc(b.Manifest.Files.Mounts, func(g policy.Grant) bool { return g.Path == path })
	}
	withoutMount := func(path policy.Path) func(*bundle.Bundle) {
		return func(b *bundle.Bundle) {
			b.Manifest.Files.Mounts = slices.Delete(b.Manifest.Files.Mounts, mount(b, path), mount(b, path)+1)
		}
	}
	for _, c := range []struct {
		name, file string
		edit       func(*bundle.Bundle)
	}{
		{"added mount", "manifest.json", func(b *bundle.Bundle) {
			added := policy.Grant{Path: "/etc/shadow", Backing: policy.BackedByHost, Rights: policy.MayRead, System: true}
			b.Manifest.Files.Mounts = append(b.Manifest.Files.Mounts, added)
		}},
		{"added right", "manifest.json", func(b *bundle.Bundle) { b.Manifest.Files.Mounts[mount(b, "/etc/services")].Rights |= policy.MayWrite }},
		{"host backing", "manifest.json", func(b *bundle.Bundle) { b.Manifest.Files.Mounts[mount(b, "/tmp")].Backing = policy.BackedByHost }},
		{"removed state", "manifest.json", withoutMount("./.cache")},
		{"removed generated file", "manifest.json", withoutMount("/etc/passwd")},
		{"removed guard", "manifest.json", func(b *bundle.Bundle) { b.Manifest.Files.Guards = b.Manifest.Files.Guards[1:] }},
		{"weakened guard", "manifest.json", func(b *bundle.Bundle) { b.Manifest.Files.Guards[0].Kind = policy.PathProtect }},
		{"any program", "manifest.json", func(b *bundle.Bundle) { b.Manifest.Files.Programs = nil }},
		{"added program", "manifest.json", func(b *bundle.Bundle) { b.Manifest.Files.Programs = append(b.Manifest.Files.Programs, "perl") }},
		{"passed variables", "manifest.json", func(b *bundle.Bundle) { b.Manifest.Env.Pass = []policy.EnvPattern{{Pattern: "*"}} }},
		{"raised quota", "cgroup.json", func(b *bundle.Bundle) { b.Cgroup.Files["memory.max"] = "max" }},
		{"removed quota", "cgroup.json", func(b *bundle.Bundle) { delete(b.Cgroup.Files, "pids.max") }},
		{"published port", "network.json", func(b *bundle.Bundle) { b.Network.Listen = []uint16{22} }},
		{"accepting rule", "network.json", func(b *bundle.Bundle) {
			b.Network.Ruleset.Seal[len(b.Network.Ruleset.Seal)-1].Verdict = bundle.Accept
			b.NetworkText = nftables.Render(b.Network)
		}},
		{"accepting text", "network.nft", func(b *bundle.Bundle) {
			b.NetworkText = bytes.Replace(b.NetworkText, []byte("policy drop"), []byte("policy accept"), 1)
		}},
		{"removed program", "ebpf.json", func(b *bundle.Bundle) { b.EBPF.Programs = b.EBPF.Programs[1:] }},
		{"edited program", "ebpf.json", func(b *bundle.Bundle) { b.EBPF.Programs[1].Code[12]++ }},
	} {
		t.Run(c.name, func(t *testing.T) {
			b, boundary := released(t)
			expect(t, check(b, boundary), "")
			c.edit(b)
			expect(t, check(b, boundary), "does not compile to its "+c.file+"; recompile it")
		})
	}
}

func TestBundleWithAnOlderPresetIsToldToRecompile(t *testing.T) {
	const (
		reading = `capabilities = ["file_read"]` + "\n" + `paths { read = ["~/"] }` + "\n"
		preset  = `extends = ["std/secrets"]` + "\n"
		advice  = "another version of std/secrets than the boundary; recompile it from its policy file"
	)
	boundary := policyOf(t, reading+preset)
	expect(t, check(compiled(t, policyOf(t, reading+preset)), boundary), "")

	older := policyOf(t, reading+preset)
	older.Paths = slices.DeleteFunc(older.Paths, func(r policy.PathRule) bool { return r.Path == "~/.aws" })
	err := check(compiled(t, older), boundary)
	expect(t, err, `"~/.aws" covers`)
	expect(t, err, advice)

	older = policyOf(t, reading+preset)
	older.Paths = append(older.Paths, policy.PathRule{Kind: policy.PathRead, Path: "/opt/dropped", Origin: policy.Origin{
		Position: policy.Position{File: "std/secrets", Line: 1, Column: 1}, Via: older.Origin.Position,
	}})
	expect(t, check(compiled(t, older), boundary), advice)

	expect(t, check(compiled(t, policyOf(t, reading)), boundary), "add that preset to its policy, and recompile it")

	// Recompiling helps neither a policy file nor a grant of the policy's own.
	wider := policyOf(t, preset+`capabilities = ["file_read"]`+"\n"+`paths { read = ["/srv"] }`)
	for _, err := range []error{Check(older, nil, boundary, policy.AssumedLayout()), check(compiled(t, wider), boundary)} {
		if err == nil || strings.Contains(err.Error(), "recompile") {
			t.Errorf("got %v", err)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, name := range []string{"same filters", "changed filters"} {
		b.Run(name, func(b *testing.B) {
			subject, boundary := released(b)
			if name == "changed filters" {
				tighten(subject)
			}
			for b.Loop() {
				lab.Check(b, check(subject, boundary))
			}
		})
	}
}

func recompiled(t *testing.T, b *bundle.Bundle) *bundle.Bundle {
	t.Helper()
	fresh, err := compile.Recompile(b)
	if err != nil {
		t.Fatal(err)
	}
	return fresh
}
