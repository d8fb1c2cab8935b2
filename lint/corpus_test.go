package lint_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/lint"
)

func TestTheCorpusIsJudgedAsItIsLabelled(t *testing.T) {
	for name, dangerous := range map[string]bool{"dangerous": true, "harmless": false} {
		text, err := os.ReadFile("testdata/" + name + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
			if _, result := check(t, strings.ReplaceAll(line, "OUT", anAPI)); result.Fails(lint.High) != dangerous {
				t.Errorf("%s is %s, and gets %+v", line, name, result.Findings)
			}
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
