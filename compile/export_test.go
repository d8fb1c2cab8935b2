package compile_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

const everyCapability = `capabilities = ["full_file", "full_network", "spawn_process", "environment_access"]` + "\n"

func assumedOptions() export.Options {
	layout := policy.AssumedLayout()
	return export.Options{Workspace: layout.Workspace, Home: layout.Home}
}

func policyOf(t *testing.T, body string) *policy.Policy {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.sbx")
	if err := os.WriteFile(path, []byte("policy \"test\" {\n"+body+"\n}\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return file.Policies[0]
}

func exportOf(t *testing.T, body string, target compile.Target) *export.Result {
	t.Helper()
	result, err := compile.Export(policyOf(t, body), target, assumedOptions())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func mentions(differences []export.Difference, features ...export.Feature) bool {
	return slices.ContainsFunc(differences, func(d export.Difference) bool { return slices.Contains(features, d.Feature) })
}

func TestWeakerIsolationIsAGap(t *testing.T) {
	sufficient := map[policy.Isolation][]compile.Target{
		policy.Process: compile.Targets(), policy.GVisor: {compile.Docker, compile.Kubernetes}, policy.MicroVM: {compile.Kubernetes}, policy.Wasm: nil,
	}
	for isolation, targets := range sufficient {
		for _, target := range compile.Targets() {
			if gap := mentions(exportOf(t, `isolation = "`+string(isolation)+`"`, target).Gaps, export.Isolation); gap == slices.Contains(targets, target) {
				t.Errorf("%s on %s: a gap is listed: %v", isolation, target, gap)
			}
		}
	}
}

func TestAnExportDoesNotDependOnTheMachine(t *testing.T) {
	const body = `extends = ["std/secrets", "std/repo", "std/git", "std/node"]` + "\n" + everyCapability + `paths { write = ["./"] }
		egress "a" { hosts = ["a.example.com", "*.example.org", "10.0.0.0/8"] }
		env { pass = ["CI"] }`
	for _, target := range compile.Targets() {
		first := exportOf(t, body, target)
		t.Chdir(t.TempDir())
		t.Setenv("HOME", t.TempDir())
		t.Setenv("CI", string(target))
		if second := exportOf(t, body, target); !reflect.DeepEqual(first.Files, second.Files) {
			t.Errorf("%s: the files differ", target)
		}
	}
}

func TestExportRejectsInvalidOptions(t *testing.T) {
	const editing = everyCapability + `paths { write = ["./"] }` + "\n"
	for _, c := range []struct {
		target     compile.Target
		body, want string
		options    export.Options
	}{
		{compile.Systemd, editing, "say where ./ and ~/ are", export.Options{}},
		{compile.Deno, editing, "say where ./ and ~/ are", export.Options{Workspace: "/srv/app"}},
		{compile.AppArmor, editing, "whole home directory", export.Options{Workspace: "/home", Home: "/home/a"}},
		{compile.Docker, editing, "clean absolute path", export.Options{Workspace: "app", Home: "/home/a"}},
		{compile.Docker, editing, `no way to write the '\n'`, export.Options{Workspace: "/a\nb", Home: "/home/a"}},
		{compile.Systemd, editing, `no way to write the '\n'`, export.Options{Workspace: "/a\nExecStart=b", Home: "/home/a"}},
		{compile.Systemd, editing, "last character", export.Options{Workspace: `/a\`, Home: "/home/a"}},
		{compile.OCI, editing + `test "t" { deny = ["read /srv/app/key"] }`, `test "t"`, export.Options{Workspace: "/srv/app", Home: "/home/a"}},
		{compile.OCI, "", "name an unpacked image", export.Options{Rootfs: "/"}},
		{compile.OCI, "", "UTF-8", export.Options{Command: []string{"\xff"}}},
		{compile.Kubernetes, "", "forbids root", export.Options{User: &export.User{}}},
		{compile.Kubernetes, "", "not a valid PersistentVolumeClaim name", export.Options{Claim: "My Claim"}},
		{"podman", "", "the targets are oci docker", export.Options{}},
	} {
		if _, err := compile.Export(policyOf(t, c.body), c.target, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %+v: got %v, want %q", c.target, c.options, err, c.want)
		}
	}
}

func TestWriteExportReplacesOnlyAnExport(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "out")
	expectEntries := func(path string, want ...string) {
		t.Helper()
		entries, _ := os.ReadDir(path)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		if !slices.Equal(names, want) {
			t.Fatalf("%s holds %q, want %q", path, names, want)
		}
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(compile.WriteExport(exportOf(t, "", compile.Docker), dir))
	expectEntries(dir, "compose.yaml", "export.json", "run.sh", "seccomp.json")
	check(os.MkdirAll(filepath.Join(dir, "rootfs", "bin"), 0o755))
	check(compile.WriteExport(exportOf(t, "", compile.OCI), dir))
	expectEntries(dir, "config.json", "export.json", "rootfs")
	expectEntries(filepath.Join(dir, "rootfs"), "bin")

	failing := exportOf(t, "", compile.Deno)
	failing.Files = append(failing.Files, failing.Files[0])
	if compile.WriteExport(failing, dir) == nil {
		t.Error("a write that fails halfway succeeds")
	}
	check(os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o644))
	if err := compile.WriteExport(exportOf(t, "", compile.Deno), dir); err == nil || !strings.Contains(err.Error(), `"notes.txt"`) {
		t.Errorf("got %v", err)
	}
	expectEntries(dir, "config.json", "export.json", "notes.txt", "rootfs")
	expectEntries(parent, "out")

	var record export.Record
	text, err := os.ReadFile(filepath.Join(dir, export.RecordFile))
	check(err)
	check(json.Unmarshal(text, &record))
	if record.Version != 1 || record.Target != "oci" || !mentions(record.Gaps, export.Quota(policy.QuotaTimeout)) {
		t.Errorf("the record is %s", text)
	}
}
