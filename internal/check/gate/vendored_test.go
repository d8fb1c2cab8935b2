package gate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/source/module"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// vendoringRepo has two tools that extend v1 of another repository's baseline. v2 drops a denial, and waives that itself.
func vendoringRepo(t *testing.T, files ...string) repo {
	const denial = `paths { deny = ["./data/keys"] }`
	shared := newRepo(t, "base.sbx", named("base", denial))
	shared.git("tag", "v1")
	shared.put("base.sbx", named("base", `waive "access-widened" {; match = "read what paths.deny \"./data/keys\" covers"; reason = "Ours."; }`))
	shared.commit()
	shared.git("tag", "v2")
	dir, err := os.Getwd()
	lab.Check(t, err)
	tool := `extends = ["git::file://` + dir + `//base.sbx?ref=v1"]; ` + reading(`"./data"`)
	r := newRepo(t, append(files, "a.sbx", named("a", tool), "b.sbx", named("b", tool))...)
	r.get()
	r.commit()
	r.want(r.lint())
	return r
}

func (r repo) get() {
	r.Helper()
	_, err := module.Get(r.Context(), []string{"."}, module.Options{})
	lab.Check(r, err)
}

func TestNewVersionOfAVendoredParent(t *testing.T) {
	r := vendoringRepo(t)
	r.replace("a.sbx", "ref=v1", "ref=v2")
	r.replace("b.sbx", "ref=v1", "ref=v2")
	r.replace("b.sbx", "capabilities", "description = \"Edited too.\"\ncapabilities")
	r.get()
	findings := r.want(r.lint(), "a.sbx:a", "sbxc.lock:")
	if len(findings[0].Gains) != 2 {
		t.Errorf("%+v", findings[0])
	}
	r.waive(findings[0])
	r.put(".sbxc.hcl", filledIn(findings[1]))
	r.want(r.lint())
}

func TestEditedCopyDoesNotLoad(t *testing.T) {
	r := vendoringRepo(t)
	copies, err := filepath.Glob(".sbx/modules/*/base.sbx")
	lab.Check(t, err)
	r.replace(copies[0], `"./data/keys"`, "")
	if outcome := r.run(Request{Base: "main"}); len(outcome.Errors) == 0 || len(outcome.Results) > 0 {
		t.Errorf("%+v", outcome)
	}
}

func TestCopiesThatAreNotCommitted(t *testing.T) {
	r := vendoringRepo(t, ".gitignore", "[._]s[a-w][a-z]\n")
	if lines, _ := module.Get(r.Context(), []string{"."}, module.Options{}); len(lines) != 1 || !strings.Contains(lines[0], "add the line !.sbx") {
		t.Errorf("get prints %q", lines)
	}
	r.replace("a.sbx", "ref=v1", "ref=v2")
	r.replace("b.sbx", "ref=v1", "ref=v2")
	r.get()
	if e := r.run(Request{Base: "main"}).Errors; len(e) == 0 || !strings.Contains(e[0].Message, "commit .sbx") {
		t.Errorf("%+v", e)
	}
}

func TestTemplateIsCheckedThroughItsChildren(t *testing.T) {
	template := "variable \"dir\" {}\n" + named("base", reading("var.dir"))
	child := func(name, dir string) string {
		return named(name, `extends = [{ policy = "./base.sbx", vars = { dir = "`+dir+`" } }]`)
	}
	r := newRepo(t, "base.sbx", template, "a.sbx", child("a", "./a"), "b.sbx", child("b", "./b"))
	r.replace("a.sbx", `"./a"`, `"./c"`)
	if f := open(r.lint(), "access-widened"); len(f) != 1 || f[0].Policy != "a" {
		t.Errorf("a child's new value: %+v", f)
	}
	r.reset()
	r.replace("base.sbx", "var.dir", `var.dir, "./more"`)
	r.waive(r.want(r.lint(), "base.sbx:base")[0])
	r.want(r.lint())
	if e := r.run(Request{Paths: []string{"base.sbx"}}).Errors; len(e) != 1 {
		t.Errorf("the template alone: %+v", e)
	}
}
