package lang

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbxc/sbxc/policy"
)

func TestExtendsMergesListsAndOverridesSettings(t *testing.T) {
	p := memory{
		"org/base.sbx": `
policy "other" {}
policy "base" {
  description  = "Not inherited."
  capabilities = ["full_file", "spawn_process"]
  programs     = ["sh"]
  isolation    = "gvisor"
  paths { deny = ["./keys"] }
  quota {
    memory = "1GiB"
    cpu    = 2
  }
  env { set = { A = "base", B = "base" } }
  input { reject = ["x"] }
  output { redact = ["stdout"] }
  test "t" { deny = ["spawn"] }
  waive "w" { reason = "r" }
}`,
		"a.sbx": `
policy "p" {
  extends      = ["./org/base.sbx:base"]
  capabilities = ["file_read"]
  programs     = ["cat"]
  isolation    = "microvm"
  paths { read = ["./", "./keys"] }
  quota { memory = "2GiB" }
  env { set = { B = "own" } }
  input { reject = [] }
  output { redact = ["stderr"] }
}`,
	}.last(t)
	want := &policy.Policy{
		Name: "p", Isolation: policy.MicroVM, HasParents: true,
		Parents:      []policy.Parent{{Name: "base", Waivers: p.Parents[0].Waivers}},
		Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}}, Programs: []policy.Program{{Name: "cat"}},
		Paths:  []policy.PathRule{{Kind: policy.PathDeny, Path: "./keys"}, {Kind: policy.PathRead, Path: "./"}, {Kind: policy.PathRead, Path: "./keys"}},
		Quotas: map[policy.QuotaName]policy.Limit{"memory": {Value: 2 << 30, Text: "2GiB"}, "cpu": {Value: 2000, Text: "2"}},
		Env:    policy.Env{Set: []policy.EnvValue{{Name: "A", Value: "base"}, {Name: "B", Value: "own"}}},
		Input:  &policy.Input{Reject: []string{"x"}}, Output: &policy.Output{Redact: []policy.Stream{policy.Stdout, policy.Stderr}},
	}
	if diff := cmp.Diff(want, p, ignoreOrigins); diff != "" {
		t.Error(diff)
	}
	if got := decide(t, p, "read ./keys/a"); got.Effect != policy.Deny || got.Origin.String() != "org/base.sbx:8" {
		t.Errorf("got %+v", got)
	}
}

func TestADiamondYieldsEachEntryOnce(t *testing.T) {
	source := text(`
policy "top" {
  extends      = ["std/git"]
  capabilities = ["read_only"]
  egress "e" { hosts = ["a.example"] }
}
policy "left" { extends = ["top"] }
policy "right" { extends = ["./a.sbx:top", "std/git"] }
policy "bottom" { extends = ["left", "right", "left"] }`)
	file, err := source.load()
	if err != nil {
		t.Fatal(err)
	}
	top, bottom := file.Policies[0], file.Policies[3]
	if diff := cmp.Diff([]any{top.Paths, top.Egress, top.Env}, []any{bottom.Paths, bottom.Egress, bottom.Env}); diff != "" {
		t.Error(diff)
	}
	for _, at := range []policy.Origin{bottom.Paths[0].Origin, bottom.Env.Set[0].Origin} {
		if at.File != "std/git" || at.Via != (policy.Position{File: "a.sbx", Line: 3, Column: 19}) || file.Sources[at.File] == nil {
			t.Errorf("a preset's entry is at %#v", at)
		}
	}
}

func TestExtendsErrors(t *testing.T) {
	two := func(a, b, own string) string {
		return "policy \"a\" {\n" + a + "\n}\npolicy \"b\" {\n" + b + "\n}\npolicy \"p\" {\nextends = [\"a\", \"b\"]\n" + own + "\n}"
	}
	for source, want := range map[string]string{
		two(`quota { cpu = 1 }`, `quota { cpu = 2 }`, ``):                  "disagree on quota.cpu (a.sbx:2 and a.sbx:5)",
		two(`quota { cpu = 1 }`, `quota { cpu = 2 }`, `quota { cpu=3 }`):   "",
		two(`quota { memory = "1GiB" }`, `quota { memory="1024MiB" }`, ``): "",
		two(`capabilities = []`, `capabilities = ["file_read"]`, ``):       "disagree on capabilities",
		two(`programs = ["a", "b"]`, `programs = ["b", "a"]`, ``):          "",
		two(`programs = ["a"]`, `programs = ["b"]`, ``):                    "disagree on programs",
		two(`system = true`, `system = false`, ``):                         "disagree on system",
		two(`env { set = { A = 1 } }`, `env { set = { A = 2 } }`, ``):      "disagree on env.set.A",
		two(`isolation = "gvisor"`, ``, `isolation = "process"`):           "cannot weaken",
		two(`isolation = "wasm"`, ``, `isolation = "microvm"`):             "cannot weaken",
		two(`egress "e" { hosts = [] }`, ``, `egress "e" { hosts=[] }`):    `egress "e" is already declared at a.sbx:2`,
		two(`pool "x" {}`, `pool "x" {}`, ``):                              `pool "x" is already declared`,
		two(`extends = ["p"]`, ``, ``):                                     "cycle: a -> p -> a",
		two(`extends = ["a"]`, ``, ``):                                     "cycle: a -> a",
		two(`extends = ["./a.sbx"]`, ``, ``):                               "contains several policies",
		two(`extends = ["./base"]`, ``, ``):                                `a file as "./NAME.sbx"`,

		two("capabilities = [\"file_read\"]\npaths { read = [\"./\"] }", ``, `capabilities = []`): `add "file_read" to the capabilities of policy "p"`,
	} {
		if _, err := text(source).load(); want != "" {
			wantError(t, err, want)
		} else if err != nil {
			t.Errorf("%s\n%v", source, err)
		}
	}
}

func TestExtendsAndSchemaStayInTheRepository(t *testing.T) {
	const secret = "hunter2 hunter2 ("
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	writeFiles(t, dir, map[string]string{
		"outside.sbx": secret, "outside.json": `"` + secret + `"`,
		"repo/.git": "gitdir: elsewhere", "repo/.env": secret, "repo/base.sbx": `policy "b" {}`, "repo/dir.sbx/x": "",
		"repo/in.sbx": "-> base.sbx", "repo/out.sbx": "-> ../outside.sbx", "repo/env.sbx": "-> .env", "repo/up": "-> ..",
		"repo/ok.json": `{"$schema": "https://json-schema.org/draft/2020-12/schema", "$ref": "#/$defs/a"}`, "repo/bad.json": secret,
		"repo/ref.json": `{"items": [{"$ref": "file:///etc/passwd"}]}`, "repo/meta.json": `{"$schema": "file:///etc/passwd"}`,
		"repo/out.json": "-> ../outside.json", "loose/sub/keep": "", "loose/base.sbx": `policy "b" {}`,
	})
	if err := syscall.Mkfifo(filepath.Join(dir, "repo/fifo.sbx"), 0o644); err != nil {
		t.Fatal(err)
	}
	load := func(path, body string) (*File, error) {
		writeFiles(t, dir, map[string]string{path: "policy \"p\" {\n" + body + "\n}"})
		return Load(filepath.Join(dir, path), Options{})
	}
	for body, want := range map[string]string{
		`extends = ["../../outside.sbx"]`:         "outside this file's repository",
		`extends = ["../../absent.sbx"]`:          "outside this file's repository",
		`extends = ["../out.sbx"]`:                "outside this file's repository",
		`extends = ["../up/outside.sbx"]`:         "outside this file's repository",
		`extends = ["` + dir + `/repo/base.sbx"]`: "relative to this one",
		`extends = ["../env.sbx"]`:                "something other than a .sbx file",
		`extends = ["../.env"]`:                   "name a preset",
		`extends = ["../fifo.sbx"]`:               "not a regular file",
		`extends = ["../dir.sbx"]`:                "not a regular file",
		`input { schema = "../out.json" }`:        "outside this file's repository",
		`input { schema = "../.env" }`:            "name a .json file",
		`input { schema = "../bad.json" }`:        "not JSON",
		`input { schema = "../ref.json" }`:        "$ref that points outside",
		`input { schema = "../meta.json" }`:       "$schema that points outside",
	} {
		_, err := load("repo/sub/a.sbx", body)
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s shows the secret: %v", body, err)
		}
	}
	file, err := load("repo/sub/a.sbx", "extends = [\"../in.sbx\"]\ninput { schema = \"../ok.json\" }")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"sub/a.sbx", "in.sbx", "base.sbx", "ok.json"} {
		if !slices.Contains(file.Files, filepath.Join(dir, "repo", name)) {
			t.Errorf("Files lacks %s: %q", name, file.Files)
		}
	}
	_, err = load("loose/sub/a.sbx", `extends = ["../base.sbx"]`)
	wantError(t, err, "outside this file's directory")
	_, err = Load(filepath.Join(dir, "repo/env.sbx"), Options{})
	wantError(t, err, "something other than a .sbx file")
}
