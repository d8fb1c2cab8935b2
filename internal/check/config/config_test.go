package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"golang.org/x/text/encoding/unicode"

	"github.com/sbxc/sbxc/internal/check/inventory"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`version = 2`:                                        "use a later release",
		`failon = "high"`:                                    `did you mean "fail_on"`,
		`fail_on = "hihg"`:                                   `did you mean "high"`,
		`boundary = ""`:                                      "is not a file",
		`boundary = var.b`:                                   "var.b",
		`rule "secret-red" { severity = "low" }`:             `did you mean "secret-read"`,
		`rule "secret-read" {}`:                              "needs severity",
		`rule "boundary-exceeded" { severity = "high" }`:     "cannot be lowered",
		`rule "config-relaxed" { severity = "off" }`:         "cannot be lowered",
		"environment \"a\" {}\nenvironment \"a\" {}":         "already declared",
		`environment "a" { vars = ["x"] }`:                   "must be an object",
		`waivers { max_days = 0 }`:                           "from 1 to",
		`waivers { reason = "(" }`:                           "missing closing )",
		`sensitive { paths = ["./**/keys"] }`:                "name the directory",
		`sensitive { env = ["A B"] }`:                        "not the name of a variable",
		`check "a" { severity = "low" }`:                     "checks nothing",
		`check "a b" { condition = true }`:                   "a check's name",
		`check "secret-read" { condition = true }`:           "another name",
		`check "a" { deny = ["read /srv/**"] }`:              "use the sensitive block",
		`check "a" { deny = ["connect *.example.com:443"] }`: "use the sensitive block",
		`environment "defaults" {}`:                          "another name",
		`check "a" { deny = ["fly home"] }`:                  "fly",
		`check "a" { condition = can(policy.lables.x) }`:     `did you mean "labels"`,
		`check "a" { condition = file("x") == "" }`:          `no function "file"`,
		`waive "secret-read" { reason = "All of them." }`:    "belongs in the policy",
		strings.Repeat("[", 100):                             "nesting is limited",
	} {
		if _, err := Parse(FileName, []byte(text)); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), FileName+":") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

const owned = `fail_on = "low"
environment "prod" { vars = { region = "Zürich" } }
check "owned" {
  condition = (can(policy.labels.owner) &&
    contains(policy.parents, "baseline"))
  message   = <<-EOT
    Name an owner.
  EOT
}
`

func TestSavedFormsMeanTheSame(t *testing.T) {
	want, err := Parse(FileName, []byte(owned))
	lab.Check(t, err)
	windows := strings.ReplaceAll(owned, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	lab.Check(t, err)
	for _, text := range []string{windows, "\ufeff" + windows, utf16, strings.TrimSpace(owned), strings.ReplaceAll(owned, "  ", "\t")} {
		got, err := Parse(FileName, []byte(text))
		lab.Check(t, err)
		if len(Relaxations(want, got))+len(Relaxations(got, want)) > 0 || got.Lint.Rules[0].Rule != want.Lint.Rules[0].Rule {
			t.Errorf("%q means something else: %+v", text, got)
		}
	}
}

func TestConditionSeesTheInventory(t *testing.T) {
	p := &policy.Policy{
		Name: "p", Labels: map[string]string{"owner": "data"}, Parents: []policy.Parent{{Name: "baseline"}},
		Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}}, Paths: []policy.PathRule{{Kind: policy.PathRead, Path: "/srv"}},
	}
	for condition, want := range map[string]string{
		`can(policy.labels.owner) && contains(policy.parents, "baseline")`: "holds",
		`can(policy.labels.team)`:                   "fails",
		`policy.labels.team == "a"`:                 "error",
		`policy.name`:                               "error",
		`policy.quotas.memory == 512 * 1024 * 1024`: "holds",
		`length([for g in policy.grants : g if g.target == "/srv"]) == 0`:                                                "fails",
		`anytrue([for g in policy.grants : g.target == "/srv"]) && anytrue([for g in policy.grants : g.kind == "read"])`: "holds",
		`anytrue([for g in policy.grants : g.kind == "read"]) && policy.grants[1].target == "/srv"`:                      "holds",
		`anytrue([for g in policy.grants : anytrue([for h in [1] : g.kind == "read" && g["target"] == "/srv"])])`:        "holds",
		`anytrue([for g in policy.grants : g.tagret == "/srv"])`:                                                         "error",
		`length([for g in policy.guards : g.target]) == 0`:                                                               "holds",
		`contains(keys(policy), "isolation")`:                                                                            "holds",
	} {
		c, err := Parse(FileName, []byte(`check "c" { condition = `+condition+" }"))
		lab.Check(t, err)
		got := "fails"
		if holds, err := c.Lint.Rules[0].Condition(lint.Subject{Policy: p, File: "p.sbx"}); err != nil {
			got = "error"
		} else if holds {
			got = "holds"
		}
		if got != want {
			t.Errorf("%s: %s", condition, got)
		}
	}
}

func TestSearchStopsAtTheRepositoryAndAtSharedDirectories(t *testing.T) {
	top := t.TempDir()
	lab.Check(t, os.MkdirAll(filepath.Join(top, "a/b"), 0o755))
	lab.Check(t, os.WriteFile(filepath.Join(top, FileName), []byte(`boundary = "./b.sbx"`), 0o644))
	t.Chdir(filepath.Join(top, "a/b"))
	want := func(boundary string) {
		t.Helper()
		if c, err := Find(sbxfile.ReadSettings, "."); err != nil || c.Boundary != boundary {
			t.Errorf("found %+v, %v; want the boundary %q", c, err, boundary)
		}
	}
	want("../../b.sbx")
	lab.Check(t, os.Chmod(top, 0o777))
	want("")
	lab.Check(t, os.Mkdir(filepath.Join(top, ".git"), 0o755))
	want("../../b.sbx")
	lab.Check(t, os.Mkdir(filepath.Join(top, "a/.git"), 0o755))
	want("")
	lab.Check(t, os.Symlink("gone", FileName))
	if _, err := Find(sbxfile.ReadSettings, "."); err == nil {
		t.Error("a link that leads nowhere counts as no configuration")
	}
}

func TestConditionsSeeWhatTheJSONHas(t *testing.T) {
	files, err := policyref.LoadFiles([]string{"../../../examples", "../../../testdata/policies"}, nil)
	lab.Check(t, err)
	for _, file := range files {
		subject := lint.Subject{Policy: file.Policies[0], File: file.Path}
		text, err := json.Marshal(inventory.Describe(subject))
		lab.Check(t, err)
		want, err := stdlib.JSONDecode(cty.StringVal(string(text)))
		lab.Check(t, err)
		if got := (&descriptions{whole: true}).of(subject); !got.RawEquals(want) {
			t.Errorf("%s:\n%#v\nwant\n%#v", file.Path, got, want)
		}
	}
}
