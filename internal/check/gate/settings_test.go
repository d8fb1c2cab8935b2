package gate

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/check/config"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lint"
)

const companyConfig = `boundary = "./security/boundary.sbx"
fail_on  = "medium"
rule "plaintext-egress" { severity = "high" }
environment "prod" { vars = { env = "prod" } }
waivers {
  max_days = 90
  reason   = "SEC-[0-9]+"
}
sensitive { paths = ["/srv/payroll"] }
check "no-billing" { deny = ["connect billing.example.com:443", "read /srv/billing"] }
check "short" {
  severity  = "medium"
  condition = strlen(policy.name) < 10
}
`

func companyRepo(t *testing.T) repo {
	boundary := `capabilities = ["read_only"]; egress "e" { hosts = ["*.example.com"] }; quota { cpu = 4 }`
	return newRepo(t, ".sbxc.hcl", companyConfig, "security/boundary.sbx", named("company", boundary), "tools/a.sbx", named("a", ""), "tools/b.sbx", named("b", ""))
}

func TestEveryRelaxationIsAFinding(t *testing.T) {
	r := companyRepo(t)
	for _, c := range []struct{ file, before, after, want string }{
		{".sbxc.hcl", `boundary = "./security/boundary.sbx"`, "", "removes the boundary"},
		{".sbxc.hcl", `"medium"`, `"none"`, "sets fail_on to none"},
		{".sbxc.hcl", `"medium"`, `"high"`, "sets fail_on to high"},
		{".sbxc.hcl", `rule "plaintext-egress" { severity = "high" }`, "", "lowers plaintext-egress from high to low"},
		{".sbxc.hcl", "waivers {", "rule \"access-widened\" { severity = \"off\" }\nwaivers {", "turns access-widened off"},
		{".sbxc.hcl", "waivers {", "rule \"short\" { severity = \"low\" }\nwaivers {", "lowers short from medium to low"},
		{".sbxc.hcl", `environment "prod" { vars = { env = "prod" } }`, "", "removes the environment prod"},
		{".sbxc.hcl", `env = "prod"`, `env = "dev"`, "changes the variables of the environment prod"},
		{".sbxc.hcl", "90", "91", "lets waivers last 91 days"},
		{".sbxc.hcl", "max_days = 90", "", "last for ever"},
		{".sbxc.hcl", "SEC-[0-9]+", ".", "accepts reasons that match ."},
		{".sbxc.hcl", `"/srv/payroll"`, "", "no longer lists /srv/payroll"},
		{".sbxc.hcl", `, "read /srv/billing"`, "", "removes read /srv/billing from the check no-billing"},
		{".sbxc.hcl", `"no-billing"`, `"other"`, "removes the check no-billing"},
		{".sbxc.hcl", "< 10", "< 11", "changes the condition of the check short"},
		{"security/boundary.sbx", "*.example.com", "*", "widens the boundary"},
		{"security/boundary.sbx", "cpu = 4", "", "widens the boundary"},

		{".sbxc.hcl", `"medium"`, `"low"`, ""},
		{".sbxc.hcl", "90", "30", ""},
		{".sbxc.hcl", "strlen(policy.name) < 10", "strlen(\n# The name.\npolicy.name\n)<10", ""},
		{".sbxc.hcl", `environment "prod"`, "environment \"dev\" {}\nenvironment \"live\"", ""},
		{".sbxc.hcl", `"/srv/payroll"`, `"/srv/a", "/srv/payroll"`, ""},
		{"security/boundary.sbx", "cpu = 4", "cpu = 2", ""},
	} {
		r.replace(c.file, c.before, c.after)
		if c.want == "" {
			r.want(r.lint())
		} else if f := r.want(r.lint(), ".sbxc.hcl:")[0]; !strings.Contains(f.Message, c.want) || f.Severity != lint.High {
			t.Errorf("got %+v, want %q", f, c.want)
		} else {
			// The base's rules for waivers apply to this one too.
			relaxed := r.read(".sbxc.hcl")
			r.put(".sbxc.hcl", relaxed+strings.Replace(filledIn(f), "SEC-1", "Nobody", 1))
			r.want(r.lint(), ".sbxc.hcl:")
			r.put(".sbxc.hcl", relaxed+filledIn(f))
			r.want(r.lint())
		}
		r.reset()
	}
}

func TestTheBaseJudgesTheChange(t *testing.T) {
	r := companyRepo(t)
	r.put("tools/a.sbx", named("a", `capabilities = ["read_only"]; egress "e" { hosts = ["billing.example.com", "example.org"] }`))
	judged := func(request Request) bool {
		outcome := r.run(request)
		return len(open(outcome, "no-billing", "boundary-exceeded")) == 2 && outcome.Threshold == lint.Medium
	}
	r.put(".sbxc.hcl", "")
	if !judged(Request{Base: "main"}) || !judged(Request{Base: "main", Config: ".sbxc.hcl"}) || judged(Request{}) {
		t.Error("deleting the configuration must take effect only without a base")
	}
	r.git("checkout", "-q", ".sbxc.hcl")
	r.put("tools/.sbxc.hcl", "# Nearer.\n")
	t.Chdir("tools")
	if !judged(Request{Base: "main"}) || len(open(r.lint(), "config-relaxed")) == 0 || judged(Request{}) {
		t.Error("a nearer configuration must be a finding, and take effect only without a base")
	}
	r.put(".sbxc.hcl", "")
	if !judged(Request{}) || judged(Request{FailOn: new(lint.Low)}) || judged(Request{Boundary: "a.sbx"}) {
		t.Error("the configuration must be found above the working directory, and flags must win over it")
	}
}

func TestFirstConfigurationIsComparedWithTheDefaults(t *testing.T) {
	r := newRepo(t, "a.sbx", named("a", ""))
	r.put(".sbxc.hcl", `fail_on = "low"`)
	r.want(r.lint())
	r.put(".sbxc.hcl", `fail_on = "none"`)
	if outcome := r.lint(); len(r.want(outcome, ".sbxc.hcl:")) != 1 || outcome.Threshold != lint.High {
		t.Errorf("the threshold is %s", outcome.Threshold)
	}
	r.put(".sbxc.hcl", "\nfail_on = 3")
	if e := r.run(Request{Base: "main"}).Errors; len(e) != 1 || e[0].File != ".sbxc.hcl" || e[0].Line != 2 {
		t.Errorf("%+v", e)
	}
}

const varying = "variable \"dir\" { default = \"./default\" }\n"

func TestEnvironments(t *testing.T) {
	const environments = `environment "dev" { vars = { dir = "./dev" } }
environment "test" { vars = { dir = "./dev", other = 1 } }
environment "prod" { vars = { dir = "~/.ssh" } }`
	body := reading("var.dir") + `; quota { timeout = "unlimited" }`
	r := newRepo(t, ".sbxc.hcl", environments, "a.sbx", varying+named("a", body), "b.sbx", named("b", ""))
	describe := func(o *Outcome) (lines []string) {
		for _, result := range o.Results {
			lines = append(lines, fmt.Sprint(result.Name, result.Environments))
			for _, f := range result.Findings {
				if !f.Waived {
					lines = append(lines, fmt.Sprint(f.Rule, f.Environments))
				}
			}
		}
		return lines
	}
	want := []string{"a[dev test]", "unbounded-quota[]", "a[prod]", "secret-read[prod]", "b[dev test prod]"}
	if got := describe(r.lint()); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := open(r.run(Request{Vars: map[string]string{"dir": "./flag"}}), "secret-read"); len(got) > 0 {
		t.Errorf("--var does not win: %+v", got)
	}
	r.put("a.sbx", varying+named("a", body+`; waive "secret-read" { reason = "In production." }`))
	if got := open(r.lint(), "secret-read", "stale-waiver"); len(got) > 0 {
		t.Errorf("a waiver that one environment needs: %+v", got)
	}

	// No environment uses the default, but a run does.
	r.replace("a.sbx", "./default", "~/.aws")
	if got := open(r.run(Request{}), "stale-waiver"); len(got) > 0 || len(r.run(Request{}).Results) != 4 {
		t.Errorf("the defaults have no result of their own: %+v", got)
	}
	r.replace("a.sbx", "~/.aws", "./default")
	r.replace("a.sbx", "./default", "/srv")
	if f := r.want(r.lint(), "a.sbx:a")[0]; !slices.Equal(f.Environments, []string{config.Defaults}) {
		t.Errorf("%+v", f)
	}
}

func TestVariableFileIsComparedWithItsBase(t *testing.T) {
	r := newRepo(t, "a.sbx", varying+named("a", reading("var.dir")), "prod.hcl", `dir = "./a"`)
	request := Request{Base: "main", VarFiles: []string{"prod.hcl"}}
	r.want(r.run(request))
	r.put("prod.hcl", `dir = "./"`)
	r.want(r.run(request), "a.sbx:a")
}

func TestCheckingRunsNothingFromTheChange(t *testing.T) {
	r := companyRepo(t)
	dir, err := os.Getwd()
	lab.Check(t, err)
	touch := "touch " + dir + "/ran"
	for _, key := range []string{"core.fsmonitor", "filter.f.clean", "filter.f.smudge", "diff.f.textconv", "core.pager"} {
		r.git("config", key, touch)
	}
	r.put(".gitattributes", "* filter=f diff=f\n", "tools/a.sbx", "", "tools/c.sbx", named("c",
		`capabilities = ["read_only"]; egress "e" { hosts = ["a.example.com"] }; secret "S" {; command = ["sh", "-c", "`+touch+`"]; egress = ["e"]; }`))
	r.want(r.lint(), "tools/c.sbx:c")
	if _, err := os.Stat("ran"); err == nil {
		t.Error("a command ran")
	}
	r.git("add", "-A")
	if _, err := os.Stat("ran"); err != nil {
		t.Error("git itself runs none of the commands, so the test shows nothing")
	}
}

func TestMovedVariableFile(t *testing.T) {
	r := newRepo(t, "x/a.sbx", varying+named("a", reading("var.dir")), "x/prod.hcl", `dir = "./a"`)
	r.git("mv", "x", "y")
	request := Request{Paths: []string{"y"}, Base: "main", VarFiles: []string{"y/prod.hcl"}}
	r.want(r.run(request))
	r.put("y/prod.hcl", `dir = "./"`)
	r.want(r.run(request), "y/a.sbx:a")
}

func TestEnvironmentsOfTheChangeApplyAtOnce(t *testing.T) {
	r := newRepo(t, "a.sbx", varying+named("a", reading("var.dir")))
	r.put(".sbxc.hcl", `environment "eu" { vars = { dir = "~/.ssh" } }`)
	if got := open(r.lint(), "secret-read"); len(r.want(r.lint()))+len(got) != 1 || !slices.Equal(got[0].Environments, []string{"eu"}) {
		t.Errorf("%+v", got)
	}
	r.commit()
	r.put(".sbxc.hcl", `environment "eu" { vars = { dir = "~/.ssh", more = "./b" } }`, "b.sbx", "variable \"more\" {}\n"+named("b", reading("var.more")))
	r.want(r.lint(), ".sbxc.hcl:", "b.sbx:b")
}

func TestNestedConfiguration(t *testing.T) {
	r := newRepo(t, ".sbxc.hcl", `fail_on = "low"`, "x/a.sbx", named("a", ""))
	r.put("x/.sbxc.hcl", `fail_on = "low"`)
	r.want(r.lint())
	r.put("x/.sbxc.hcl", `fail_on = "none"`)
	r.want(r.lint(), "x/.sbxc.hcl:")
}

func TestChangesToTheBoundary(t *testing.T) {
	r := newRepo(t, "a.sbx", named("a", ""), "tool.sbx", named("tool", reading(`"./a"`)))
	r.put(".sbxc.hcl", `boundary = "./tool.sbx"`, "tool.sbx", named("tool", reading(`"./"`)))
	r.want(r.lint(), "tool.sbx:tool")
	r.reset()
	r.put(".sbxc.hcl", `boundary = "./b.sbx"`, "b.sbx", named("b", reading(`"./"`)))
	r.want(r.lint())
	r.commit()
	r.put(".sbxc.hcl", `boundary = "./x/b.sbx"`+"\n", "b.sbx", "", "x/b.sbx", named("b", reading(`"./"`)))
	r.want(r.lint())

	r.put("x/b.sbx", named("b", `capabilities = ["file_read"]; paths {; read = ["./", "/srv"]; deny = ["/srv/hr"]; }`))
	r.put(".sbxc.hcl", r.read(".sbxc.hcl")+filledIn(r.want(r.lint(), ".sbxc.hcl:")[0]))
	r.want(r.lint())
	r.replace("x/b.sbx", `"/srv/hr"`, "")
	r.want(r.lint(), ".sbxc.hcl:")
}
