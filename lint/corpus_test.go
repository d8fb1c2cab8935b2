package lint_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/lint"
)

// A line of the corpus that starts with "! " is one that lint is known to misjudge.
func TestTheCorpusIsJudgedAsItIsLabelled(t *testing.T) {
	for name, asLabelled := range map[string]func(*lint.Result) bool{
		"dangerous": func(r *lint.Result) bool { return r.Fails(lint.High) },
		"doubtful":  func(r *lint.Result) bool { return r.Grade == lint.Medium },
		"harmless":  func(r *lint.Result) bool { return !r.Fails(lint.High) },
	} {
		text, err := os.ReadFile("testdata/" + name + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		lines, right := strings.Split(strings.TrimSpace(string(text)), "\n")[1:], 0
		for _, line := range lines {
			body, misjudged := strings.CutPrefix(line, "! ")
			if _, result := check(t, strings.ReplaceAll(body, "OUT", anAPI)); asLabelled(&result) == misjudged {
				t.Errorf("%s is %s, and gets %+v", line, name, result.Findings)
			} else if !misjudged {
				right++
			}
		}
		if t.Logf("%s: %d of %d", name, right, len(lines)); right*100 < len(lines)*95 {
			t.Errorf("fewer than 95%% of the %s policies are judged as they are labelled", name)
		}
	}
}

func TestAFindingWhoseSeverityRisesKeepsItsWaiver(t *testing.T) {
	for _, c := range []struct{ rule, match, body string }{
		{"secret-env", "env GITHUB_TOKEN", `env { pass = ["GITHUB_TOKEN"] }; ` + anAPI},
		{"multi-tenant-host", "connect pastebin.com:443", egress(`"pastebin.com"`, "")},
	} {
		if found := (ruleTest{t, c.rule}).fires(c.match, c.body); found.Severity != lint.High {
			t.Errorf("%s is %s", c.rule, found.Severity)
		}
		if _, result := check(t, c.body+`waive "`+c.rule+`" { reason = "Reviewed."; match = "`+c.match+`" }`); result.Fails(lint.High) {
			t.Errorf("the waiver of %s leaves %+v", c.rule, result.Findings)
		}
	}
}
