package gate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const extendsBase = `extends = ["./base.sbx"]; `

func TestRenames(t *testing.T) {
	a, b := reading(`"./a"`)+`; description = "Reads a."`, reading(`"./b"`)+`; description = "Reads b."; quota { cpu = 1 }`
	r := newRepo(t, "x/a.sbx", named("a", a), "x/b.sbx", named("b", b), "keep.sbx", named("keep", ""))
	for name, c := range map[string]struct{ files, want []string }{
		"file":          {[]string{"x/a.sbx", "", "c.sbx", named("a", a)}, nil},
		"policy":        {[]string{"x/a.sbx", named("c", a)}, nil},
		"both":          {[]string{"x/a.sbx", "", "c.sbx", named("c", a)}, nil},
		"into one file": {[]string{"x/a.sbx", "", "x/b.sbx", named("b", b) + named("a", a)}, nil},
		"and narrowed":  {[]string{"x/b.sbx", "", "c.sbx", named("c", strings.Replace(b, "./b", "./b/c", 1))}, nil},
		"and widened":   {[]string{"x/a.sbx", "", "c.sbx", named("a", reading(`"./a", "./c", "./d"`))}, []string{"c.sbx:a", "c.sbx:a"}},
		"copy":          {[]string{"c.sbx", named("a", a)}, []string{"c.sbx:a"}},
		"two copies":    {[]string{"x/a.sbx", "", "c.sbx", named("a", a), "d.sbx", named("a", a)}, []string{"c.sbx:a", "d.sbx:a"}},
		"unrelated":     {[]string{"x/b.sbx", "", "c.sbx", named("c", reading(`"./b/c"`))}, []string{"c.sbx:c"}},
		"swap":          {[]string{"x/a.sbx", named("a", b), "x/b.sbx", named("b", a)}, []string{"x/a.sbx:a", "x/b.sbx:b"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := repo{t}
			r.put(c.files...)
			defer r.reset()
			r.want(r.lint(), c.want...)
		})
	}

	// A check of one file sees the same renames, and the same doubt.
	r.put("x/a.sbx", "", "c.sbx", named("a", a))
	if from := r.lint("c.sbx").Results[0].RenamedFrom; from == nil || *from != (PolicyRef{"x/a.sbx", "a"}) {
		t.Errorf("renamed from %v", from)
	}
	r.put("d.sbx", named("a", a))
	r.want(r.lint("c.sbx"), "c.sbx:a")
}

func TestBoundaryIsNoSourceOfARename(t *testing.T) {
	r := newRepo(t, "boundary.sbx", named("p", reading(`"./"`)), "keep.sbx", named("keep", ""))
	r.git("mv", "boundary.sbx", "tool.sbx")
	r.want(r.run(Request{Base: "main", Boundary: "boundary.sbx"}), "tool.sbx:p")
}

func TestDeletedPoliciesAreSaid(t *testing.T) {
	r := newRepo(t, "x/a.sbx", named("a", reading(`"./a"`)), "y/b.sbx", named("b", "")+named("c", ""))
	r.put("y/b.sbx", named("b", ""))
	r.git("rm", "-qr", "x")
	for path, want := range map[string][]PolicyRef{".": {{"x/a.sbx", "a"}, {"y/b.sbx", "c"}}, "x": {{"x/a.sbx", "a"}}, "y/b.sbx": {{"y/b.sbx", "c"}}} {
		outcome := r.lint(path)
		if r.want(outcome); !slices.Equal(outcome.Deleted, want) {
			t.Errorf("%s: deleted %v", path, outcome.Deleted)
		}
	}
	if outcome := r.run(Request{Paths: []string{"typo"}, Base: "main"}); len(outcome.Errors) != 1 {
		t.Errorf("a path that never existed gives %+v", outcome.Errors)
	}
}

func TestNewPolicyIsOneFinding(t *testing.T) {
	r := newRepo(t)
	r.put("a.sbx", named("a", `extends = ["std/git", "std/secrets"]; `+reading(`"./"`)))
	r.waive(r.want(r.lint(), "a.sbx:a")[0])
	if outcome := r.lint(); len(open(outcome, "access-widened", "stale-waiver")) > 0 {
		t.Errorf("with its waiver: %+v", outcome.Results[0].Findings)
	}
	waived := r.read("a.sbx")
	r.replace("a.sbx", `, "std/secrets"`, "")
	r.want(r.lint(), "a.sbx:a")

	// The waiver does not travel with a copy.
	r.put("a.sbx", waived)
	r.commit()
	r.put("b.sbx", waived)
	r.want(r.lint(), "b.sbx:a")
}

func TestWaiversForSingleGainsStillAcceptAGroup(t *testing.T) {
	r := newRepo(t)
	waiver := func(path string) string {
		return `; waive "access-widened" {; match = "read ` + path + `"; reason = "Needed."; }`
	}
	r.put("a.sbx", named("a", reading(`"./a", "./b"`)+waiver("./a")))
	r.want(r.lint(), "a.sbx:a")
	r.put("a.sbx", named("a", reading(`"./a", "./b"`)+waiver("./a")+waiver("./b")))
	r.want(r.lint())
}

func TestEditOfAParentIsOneFinding(t *testing.T) {
	const parent = `capabilities = ["file_read"]; paths { deny = ["./data/keys"] }; env { set = { A = "1" } }; quota { memory = "1GiB" }`
	child := extendsBase + `paths { read = ["./data"] }`
	newRepo(t, "base.sbx", named("base", parent), "a.sbx", named("a", child), "b.sbx", named("b", child), "c.sbx", named("c", `extends = ["./b.sbx"]`))
	for name, edit := range map[string][2]string{
		"all gain": {"1GiB", "2GiB"}, "only the children gain": {`"./data/keys"`, ""}, "hardening goes": {`A = "1"`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := repo{t}
			defer r.reset()
			r.replace("base.sbx", edit[0], edit[1])
			r.want(r.lint(), "base.sbx:base")
			r.replace("b.sbx", `"./data"`, `"./data", "./more"`)
			findings := r.want(r.lint(), "base.sbx:base", "b.sbx:b")
			r.waive(findings[0])
			r.want(r.lint(), "b.sbx:b")
			r.waive(findings[1])
			for _, path := range []string{".", "base.sbx", "a.sbx", "c.sbx"} {
				if outcome := r.lint(path); len(open(outcome, "access-widened")) > 0 || path == "." && len(open(outcome, "stale-waiver")) > 0 {
					t.Errorf("%s with both waivers: %+v", path, open(outcome, "access-widened", "stale-waiver"))
				}
			}
		})
	}
}

func TestParentInTheSameFile(t *testing.T) {
	children := named("a", `extends = ["base"]`) + named("b", `extends = ["base"]`)
	r := newRepo(t, "all.sbx", "locals { paths = [\"./a\"] }\n"+named("base", `capabilities = ["file_read"]; paths { read = local.paths }; quota { cpu = 1 }`)+children)
	r.replace("all.sbx", "cpu = 1", "cpu = 2")
	r.want(r.lint(), "all.sbx:base")
	r.reset()
	r.replace("all.sbx", `"./a"`, `"./a", "./b"`)
	r.want(r.lint(), "all.sbx:base")
}

func TestChangeOfExtendsIsOneFinding(t *testing.T) {
	r := newRepo(t, "base.sbx", named("base", reading(`"/srv/a", "/srv/b"`)), "a.sbx", named("a", `extends = ["std/secrets"]; `+reading(`"~/"`)))
	for _, parents := range []string{``, `"std/secrets", "./base.sbx"`} {
		r.replace("a.sbx", `"std/secrets"`, parents)
		if f := r.want(r.lint(), "a.sbx:a")[0]; len(f.Gains) < 2 {
			t.Errorf("%+v", f)
		} else {
			r.waive(f)
		}
		r.want(r.lint())
		r.reset()
	}
}

func TestSubmoduleCannotWaiveItsOwnWidening(t *testing.T) {
	newRepo(t, "base.sbx", named("base", reading(`"./a"`)), "lone.sbx", named("lone", ""))
	shared, err := os.Getwd()
	lab.Check(t, err)
	r := newRepo(t, "a.sbx", named("a", `extends = ["./vendor/base.sbx"]`), "b.sbx", named("b", `extends = ["./vendor/base.sbx"]`))
	r.git("submodule", "-q", "add", shared, "vendor")
	r.commit()
	r.want(r.lint())

	r.replace("vendor/base.sbx", `"./a"`, `"./a", "./b"`)
	f := r.want(r.lint(), "a.sbx:a")[0]
	inside := f
	inside.File, inside.Policy = filepath.Join("vendor", "base.sbx"), "base"
	r.waive(inside)
	r.want(r.lint(), "a.sbx:a")
	r.waive(f)
	r.want(r.lint())

	// A policy that nothing extends has its waiver in the configuration.
	r.put("vendor/lone.sbx", named("lone", reading(`"./c"`)+`; waive "access-widened" {; match = "read ./c"; reason = "Mine."; }`))
	r.put(".sbxc.hcl", filledIn(r.want(r.lint(), "vendor/lone.sbx:lone")[0]))
	r.want(r.lint())
}

func TestFilesThatDoNotLoadStandBesideTheOthers(t *testing.T) {
	r := newRepo(t, "good.sbx", named("good", ""), "was-broken.sbx", "policy {")
	r.put("base.sbx", named("base", "capabilties = []"), "a.sbx", named("a", extendsBase), "was-broken.sbx", named("fixed", ""))
	outcome := r.run(Request{Base: "main"})
	if e := outcome.Errors; len(e) != 2 || e[0].File != "base.sbx" || e[0].Line != 2 || !strings.Contains(e[1].Message, "at revision main") || len(outcome.Results) != 2 {
		t.Errorf("errors %+v, and %d results", e, len(outcome.Results))
	}
}

func TestGeneratedPolicies(t *testing.T) {
	generator := func(names string) string {
		return "dynamic \"policy\" {\nfor_each = [" + names + "]\nlabels = [policy.value]\ncontent {\n" +
			"capabilities = [\"file_read\"]\npaths { read = [\"./${policy.value}\"] }\n}\n}\n"
	}
	r := newRepo(t, "all.sbx", generator(`"a", "b", "c"`))
	r.put("all.sbx", "", "moved.sbx", generator(`"a", "b"`))
	if outcome := r.lint(); len(r.want(outcome)) > 0 || !slices.Equal(outcome.Deleted, []PolicyRef{{"all.sbx", "c"}}) {
		t.Errorf("deleted %v", outcome.Deleted)
	}
	r.put("moved.sbx", generator(`"a", "b", "c", "d"`))
	r.want(r.lint(), "moved.sbx:d")
}

func TestEntryBeyondTheBoundaryIsOneFinding(t *testing.T) {
	r := newRepo(t, "boundary.sbx", named("company", `extends = ["std/secrets"]; `+reading(`"./"`)+`; quota {; cpu = 0.5; memory = "1MiB"; }`),
		"p/base.sbx", named("base", `capabilities = ["file_read"]; quota {; cpu = 0.5; memory = "1MiB"; }; paths { read = ["/srv"] }`),
		"p/a.sbx", named("a", extendsBase), "p/b.sbx", named("b", extendsBase+`paths { read = ["./"] }`), "p/c.sbx", named("c", ""))
	var got []string
	for _, f := range open(r.run(Request{Paths: []string{"p"}, Boundary: "boundary.sbx"}), boundaryExceeded) {
		got = append(got, fmt.Sprint(f.File, " ", f.Policy, " ", min(len(f.Gains), 3)))
	}
	if want := []string{"p/base.sbx base 3", "p/b.sbx b 3", "p/c.sbx c 0", "p/c.sbx c 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMoveAcrossTheCheckedDirectory(t *testing.T) {
	r := newRepo(t, "x/a.sbx", named("a", reading(`"./a"`)), "x/keep.sbx", named("keep", ""), "drafts/b.sbx", named("b", reading(`"/srv"`)))
	r.git("mv", "x/a.sbx", "drafts")
	r.git("mv", "drafts/b.sbx", "x")
	if outcome := r.lint("x"); len(r.want(outcome, "x/b.sbx:b")) != 1 || !slices.Equal(outcome.Deleted, []PolicyRef{{"x/a.sbx", "a"}}) {
		t.Errorf("deleted %v", outcome.Deleted)
	}
	r.want(r.lint("x", "drafts"))
}

func TestAlikePoliciesAreToldApartByTheirLocals(t *testing.T) {
	file := func(dir string) string {
		return `locals { dir = "./` + dir + "\" }\n" + named("p", reading("local.dir"))
	}
	r := newRepo(t, "a/p.sbx", file("a"), "b/p.sbx", file("b"), "old.sbx", named("old", reading(`"/srv"`)))
	r.git("mv", "a", "z")
	r.git("mv", "b", "c")
	r.put("old.sbx", "", "fresh.sbx", named("fresh", reading(`"/srv/hr"`)))
	r.want(r.lint(), "fresh.sbx:fresh")
}

func TestMergedWaiversAcceptNothing(t *testing.T) {
	r := newRepo(t, "a.sbx", varying+named("a", reading("var.dir")+`; waive "access-widened" {; match = "read ${var.dir}"; reason = "Once."; }`))
	r.put("copy.sbx", r.read("a.sbx"))
	r.replace("a.sbx", "./default", "/srv")
	r.want(r.lint(), "a.sbx:a", "copy.sbx:a")
}

func TestPrintedWaiverKnowsWhatIsDenied(t *testing.T) {
	r := newRepo(t, "a.sbx", named("a", `capabilities = ["read_only"]`))
	for denial, body := range map[string]string{
		`"/srv/hr"`:        `paths {; read = ["/srv"]; deny = ["/srv/hr"]; }`,
		`"hr.example.com"`: `egress "e" { hosts = ["*.example.com"] }; network { deny = ["hr.example.com"] }`,
	} {
		r.put("a.sbx", named("a", `capabilities = ["read_only"]; `+body))
		r.waive(r.want(r.lint(), "a.sbx:a")[0])
		if got := open(r.lint(), "access-widened", "stale-waiver"); len(got) > 0 {
			t.Errorf("with its waiver: %+v", got)
		}
		r.replace("a.sbx", denial, "")
		r.want(r.lint(), "a.sbx:a")
	}
}

func TestWaiverKeepsARename(t *testing.T) {
	r := newRepo(t, "old.sbx", named("old", reading(`"./a"`)+`; description = "Reads."`))
	r.put("old.sbx", "", "n.sbx", named("n", reading(`"./a", "./b"`)+`; description = "Reads."`))
	r.waive(r.want(r.lint(), "n.sbx:n")[0])
	r.want(r.lint())
}
