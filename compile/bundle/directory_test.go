package bundle_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func compiled(t testing.TB, name string) *bundle.Bundle {
	t.Helper()
	b, err := compile.Compile(&policy.Policy{
		Name:         name,
		Isolation:    policy.Process,
		Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}},
		Programs:     []policy.Program{},
		Paths: []policy.PathRule{{Kind: policy.PathRead, Path: "./a <&> é"}, {Kind: policy.PathDeny, Path: "**/.env", Origin: policy.Origin{
			Position: policy.Position{File: "std/secrets", Line: 7, Column: 5},
			Via:      policy.Position{File: "a:1:2 {\n}\t.sbx", Line: 2, Column: 14},
		}}},
	})
	must(t, err)
	return b
}

func written(t testing.TB) (dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "new", "bundle")
	must(t, compiled(t, "x").Write(dir))
	return dir
}

func contents(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()], _ = os.ReadFile(filepath.Join(dir, entry.Name()))
	}
	return files
}

// forge replaces a file and its line of SHA256SUMS, as an attacker would.
func forge(t testing.TB, dir, name string, edit func([]byte) []byte) {
	t.Helper()
	files := contents(t, dir)
	data := edit(files[name])
	sum := func(data []byte) []byte { return fmt.Appendf(nil, "%x  %s", sha256.Sum256(data), name) }
	must(t, os.WriteFile(filepath.Join(dir, "SHA256SUMS"), bytes.Replace(files["SHA256SUMS"], sum(files[name]), sum(data), 1), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
}

func replacing(old, with string) func([]byte) []byte {
	return func(text []byte) []byte { return bytes.Replace(text, []byte(old), []byte(with), 1) }
}

func refused(t *testing.T, dir, want string) {
	t.Helper()
	if _, err := bundle.Read(dir); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestRoundTrip(t *testing.T) {
	dir, original := written(t), compiled(t, "x")
	read, err := bundle.Read(dir)
	must(t, err)
	if !reflect.DeepEqual(read.Manifest, original.Manifest) || !reflect.DeepEqual(read.Seccomp, original.Seccomp) {
		t.Errorf("read %+v\nwrote %+v", read.Manifest, original.Manifest)
	}
	want := fmt.Sprintf("sha256:%x", sha256.Sum256(contents(t, dir)["SHA256SUMS"]))
	if read.Digest() != want || original.Digest() != want {
		t.Errorf("digests %s and %s, want %s", read.Digest(), original.Digest(), want)
	}
	check := exec.Command(lab.Program(t, "sha256sum"), "--check", "--strict", "SHA256SUMS")
	check.Dir = dir
	if out, err := check.CombinedOutput(); err != nil || bytes.Count(out, []byte(": OK")) != len(contents(t, dir))-1 {
		t.Errorf("sha256sum: %v\n%s", err, out)
	}
}

func TestOneChangedByteIsRefused(t *testing.T) {
	dir := written(t)
	for name, data := range contents(t, dir) {
		path := filepath.Join(dir, name)
		variants := [][]byte{append(bytes.Clone(data), '\n')}
		step := 1 + len(data)/10
		if name == "SHA256SUMS" {
			step = 1
		}
		for at := 0; at < len(data); at += step {
			// This bit also turns a hex digit into its capital.
			changed := bytes.Clone(data)
			changed[at] ^= 0x20
			variants = append(variants, changed, data[:at])
		}
		for _, variant := range variants {
			must(t, os.WriteFile(path, variant, 0o600))
			if _, err := bundle.Read(dir); !errors.Is(err, bundle.ErrAltered) || !strings.Contains(err.Error(), name) {
				t.Fatalf("%s changed: got %v", name, err)
			}
		}
		must(t, os.Remove(path))
		refused(t, dir, name+" is missing")
		must(t, os.WriteFile(path, data, 0o600))
	}
	_, err := bundle.Read(dir)
	must(t, err)
}

func TestOtherDirectoriesAreRefused(t *testing.T) {
	dir := written(t)
	must(t, os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o600))
	refused(t, dir, `"notes.txt" is not part of a bundle`)
	must(t, os.Remove(filepath.Join(dir, "cgroup.json")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "cgroup.json"), 0o600))
	refused(t, dir, "not a regular file")
	refused(t, t.TempDir(), "is not a bundle")
	refused(t, filepath.Join(dir, "notes.txt"), "is not a bundle")
	refused(t, filepath.Join(dir, "missing"), "no such file")
}

func TestForgedContentIsRefused(t *testing.T) {
	for _, c := range []struct{ file, old, with, want string }{
		{"manifest.json", `"format": 1,`, `"format": 2, "new": true,`, "has format 2, and this sbxc reads up to 1"},
		{"manifest.json", `"format": 1,`, `"format": 0,`, "unknown format 0"},
		{"manifest.json", `"format": 1,`, `"format": 1, "new": true,`, `unknown object member name "new"`},
		{"manifest.json", `"env":`, `"policy": null, "env":`, "duplicate"},
		{"manifest.json", `"/usr/bin"`, `"./../../etc"`, `leaves "./"`},
		{"manifest.json", `"/usr/bin"`, `"/usr/lib/../bin"`, "is not clean"},
		{"cgroup.json", `"pids.max"`, `"../cgroup.procs"`, "is not a file of the memory"},
		{"cgroup.json", "}\n}", "}\n}{}", "after top-level value"},
		{"seccomp-arm64.bpf", "", "x", "not a seccomp filter"},
	} {
		dir := written(t)
		forge(t, dir, c.file, replacing(c.old, c.with))
		refused(t, dir, c.want)
	}
}

func TestConfigMapLayoutIsRead(t *testing.T) {
	dir, mount := written(t), t.TempDir()
	must(t, os.Symlink(dir, filepath.Join(mount, "..data")))
	for name := range contents(t, dir) {
		must(t, os.Symlink("..data/"+name, filepath.Join(mount, name)))
	}
	_, err := bundle.Read(mount)
	must(t, err)
}

func TestWriteReplacesOnlyABundle(t *testing.T) {
	dir, other := written(t), compiled(t, "other")
	must(t, os.Remove(filepath.Join(dir, "cgroup.json")))
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	must(t, other.Write(link))
	if read, err := bundle.Read(dir); err != nil || read.Digest() != other.Digest() {
		t.Errorf("the damaged bundle was not replaced: %v", err)
	}
	if beside := contents(t, filepath.Dir(dir)); len(beside) != 1 {
		t.Errorf("%d entries are left beside the bundle", len(beside)-1)
	}

	webApp := t.TempDir()
	for _, path := range []string{filepath.Join(dir, "notes.txt"), filepath.Join(webApp, "manifest.json")} {
		must(t, os.WriteFile(path, []byte("mine"), 0o600))
		parent := filepath.Dir(path)
		before := contents(t, parent)
		for _, target := range []string{parent, path} {
			if err := compiled(t, "x").Write(target); err == nil || !reflect.DeepEqual(contents(t, parent), before) {
				t.Errorf("writing over %s: %v", target, err)
			}
		}
	}
}

func TestPartialBundleIsNotWritten(t *testing.T) {
	b, err := compile.ForLaunch(compiled(t, "x").Manifest.Policy)
	must(t, err)
	if err := b.Write(t.TempDir()); err == nil || !strings.Contains(err.Error(), "only compile.Compile") {
		t.Errorf("got %v", err)
	}
}
