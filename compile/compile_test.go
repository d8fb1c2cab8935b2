package compile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

const samples = "../testdata/policies"

func get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func codingAgent(t testing.TB) *policy.Policy {
	return get(lang.Load(samples+"/coding-agent.sbx", lang.Options{}))(t).Policies[0]
}

func save(t testing.TB, p *policy.Policy) (dir string) {
	dir = t.TempDir()
	if err := get(compile.Compile(p))(t).Write(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestBundlesAreReproducible(t *testing.T) {
	sources := get(filepath.Abs(samples))(t)
	digests := map[string]string{}
	for round, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "autre dossier é")} {
		if err := os.CopyFS(dir, os.DirFS(sources)); err != nil {
			t.Fatal(err)
		}
		t.Setenv("HOME", dir)
		t.Chdir(dir)
		// One round names the files absolutely, and the other relatively.
		for _, path := range get(filepath.Glob(filepath.Join([]string{dir, "."}[round], "*.sbx")))(t) {
			for _, p := range get(lang.Load(path, lang.Options{}))(t).Policies {
				b := get(bundle.Read(save(t, p)))(t)
				if first, ok := digests[p.Name]; ok != (round == 1) || ok && first != b.Digest() {
					t.Errorf("%s: digest %s, and before %q", p.Name, b.Digest(), first)
				}
				digests[p.Name] = b.Digest()
				for name, data := range get(b.Files())(t) {
					if bytes.Contains(data, []byte(t.Name())) {
						t.Errorf("%s: %s holds a path of this machine", p.Name, name)
					}
				}
				if drift := get(compile.FindDrift(b))(t); drift.Changed != nil || drift.Unchecked != nil {
					t.Errorf("%s: a fresh bundle has drifted: %+v", p.Name, drift)
				}
			}
		}
	}
	if len(digests) < 3 {
		t.Errorf("only %d policies were compiled", len(digests))
	}
}

func TestForLaunchMatchesCompile(t *testing.T) {
	p, native := codingAgent(t), bundle.Arch(runtime.GOARCH)
	complete, part := get(get(compile.Compile(p))(t).Files())(t), get(get(compile.ForLaunch(p))(t).Files())(t)
	for name, data := range part {
		if !bytes.Equal(data, complete[name]) {
			t.Errorf("%s differs", name)
		}
	}
	if part[native.FilterFile()] == nil || part["seccomp.json"] != nil {
		t.Error("a launch needs the native filter, and no profile")
	}
}

func TestDriftIsFound(t *testing.T) {
	dir := save(t, codingAgent(t))
	loose := get(compile.Compile(&policy.Policy{Syscalls: policy.Syscalls{Allow: []policy.SyscallRule{{Name: "@bpf"}}}}))(t)
	for file, edit := range map[string]func(*bundle.Bundle){
		"seccomp-arm64.bpf": func(b *bundle.Bundle) { b.Seccomp[bundle.ARM64] = loose.Seccomp[bundle.ARM64] },
		"cgroup.json":       func(b *bundle.Bundle) { b.Cgroup.Files["memory.max"] = "max" },
		"manifest.json":     func(b *bundle.Bundle) { b.Manifest.Files.Guards = slices.Delete(b.Manifest.Files.Guards, 1, 2) },
	} {
		b := get(bundle.Read(dir))(t)
		edit(b)
		if drift := get(compile.FindDrift(b))(t); !reflect.DeepEqual(drift.Changed, []string{file}) {
			t.Errorf("after an edit to %s: %+v", file, drift)
		}
	}
}

func TestAnEquivalentFilterIsNotDrift(t *testing.T) {
	b := get(compile.Compile(codingAgent(t)))(t)
	loadNumber := []byte{0x20, 0, 0, 0, 0, 0, 0, 0}
	b.Seccomp[bundle.AMD64] = append(loadNumber, b.Seccomp[bundle.AMD64]...)
	if drift := get(compile.FindDrift(b))(t); drift.Changed != nil {
		t.Errorf("got %+v", drift)
	}
}

func TestInvalidPolicyIsNotCompiled(t *testing.T) {
	_, err := compile.Compile(&policy.Policy{Paths: []policy.PathRule{{Kind: policy.PathWrite, Path: "./"}}})
	if err == nil || !strings.Contains(err.Error(), "file_write") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkForLaunch(b *testing.B) {
	p := codingAgent(b)
	for b.Loop() {
		get(compile.ForLaunch(p))(b)
	}
}

func BenchmarkRead(b *testing.B) {
	dir := save(b, codingAgent(b))
	for b.Loop() {
		get(bundle.Read(dir))(b)
	}
}
