package lint_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
)

func sample(t *testing.T, name string) lint.Subject {
	t.Helper()
	file, err := lang.Load("../testdata/policies/"+name, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return lint.Subject{Policy: file.Policies[0], File: name}
}

func TestCarelessPolicyIsCritical(t *testing.T) {
	result := checkOne(sample(t, "careless.sbx"))
	var got []string
	for _, f := range result.Findings {
		got = append(got, fmt.Sprintf("%s:%d %s: %s", f.File, f.Line, f.Rule, f.Witness))
	}
	want := []string{
		"careless.sbx:6 secret-exfiltration: read ~/.ssh/id_ed25519",
		"careless.sbx:7 secret-exfiltration: read ./.env",
		"careless.sbx:7 host-executed-write: write ./.git/hooks/pre-commit",
		"careless.sbx:16 container-socket: connect unix:/run/docker.sock",
		"careless.sbx:11 public-suffix-wildcard: connect example.s3.amazonaws.com:443",
		"careless.sbx:20 env-inherit-all: env AWS_SECRET_ACCESS_KEY",
		"careless.sbx:10 plaintext-egress: GET http://example.amazonaws.com/",
	}
	if !slices.Equal(got, want) || result.Grade != lint.Critical {
		t.Errorf("grade %s with\n%s", result.Grade, strings.Join(got, "\n"))
	}
}

func TestCodingAgentPassesWithNoWaiver(t *testing.T) {
	s := sample(t, "coding-agent.sbx")
	if result := checkOne(s); result.Fails(lint.High) || len(s.Policy.Waivers) > 0 || len(result.Findings) > 2 {
		t.Errorf("got %+v", result.Findings)
	}
}

func TestPresetsCauseNoFindings(t *testing.T) {
	for _, preset := range []string{"git", "go", "node", "python", "rust", "java"} {
		_, result := check(t, `capabilities = ["file_read"]; extends = ["std/secrets", "std/`+preset+`"]`)
		if len(result.Findings) > 0 {
			t.Errorf("std/%s: %+v", preset, result.Findings)
		}
	}
}

func TestFindingOfPresetPointsAtExtends(t *testing.T) {
	found := ruleTest{t, "secret-read"}.fires("read ./.env", `description = ""; extends = ["std/go"]`)
	if found.File != "p.sbx" || found.Line != 3 || found.Preset != "std/go" {
		t.Errorf("got %+v", found)
	}
}

func TestWaivedFindingStaysAndCountsInGrade(t *testing.T) {
	const waiver = `waive "secret-read" { reason = "It signs releases."; match = "read  ~/.gnupg/./private-keys-v1.d"; expires = "2027-06-30" }`
	s := subject(t, paths(`read = ["~/.gnupg"]`)+waiver)
	result := checkOne(s)
	if f := result.Findings[0]; !f.Waived || f.Reason != "It signs releases." || result.Grade != lint.High || result.Fails(lint.High) {
		t.Errorf("on its last day: %+v", result)
	}
	if next := lint.Check([]lint.Subject{s}, lint.Options{Today: options.Today.Add(time.Hour)})[0]; !next.Fails(lint.High) {
		t.Errorf("on the day after: %+v", next.Findings)
	}
	if _, other := check(t, paths(`read = ["~/.gnupg", "~/.aws"]`)+waiver); !other.Fails(lint.High) {
		t.Errorf("the waiver covers another witness: %+v", other.Findings)
	}
}

// Each rule has a source file, a test and a section in the manual with the same text.
func TestEveryRuleIsComplete(t *testing.T) {
	manual, err := os.ReadFile("../docs/lint.md")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(strings.ReplaceAll(string(manual), "`", "")), " ")
	for _, rule := range lint.Rules() {
		for _, suffix := range []string{".go", "_test.go"} {
			if _, err := os.Stat("rule_" + strings.ReplaceAll(rule.Name, "-", "_") + suffix); err != nil {
				t.Error(err)
			}
		}
		for _, want := range []string{fmt.Sprintf("### %s **%s** · %s %s", rule.Name, rule.Severity, rule.Summary, rule.Why), "Fix: " + rule.Fix} {
			if !strings.Contains(text, want) {
				t.Errorf("docs/lint.md lacks: %s", want)
			}
		}
	}
	if sections := strings.Count(string(manual), "\n### "); sections != len(lint.Rules()) {
		t.Errorf("docs/lint.md has %d sections for %d rules", sections, len(lint.Rules()))
	}
}

// The example in each section of the manual triggers that section's rule.
func TestManualExamplesFire(t *testing.T) {
	manual, err := os.ReadFile("../docs/lint.md")
	if err != nil {
		t.Fatal(err)
	}
	tried := 0
	for _, section := range strings.Split(string(manual), "\n### ")[1:] {
		rule, _, _ := strings.Cut(section, "\n")
		if _, example, found := strings.Cut(section, "```hcl\n"); found {
			example, _, _ = strings.Cut(example, "```")
			tried++
			if _, result := check(t, example); len(findingsOf(result, rule)) == 0 {
				t.Errorf("the example of %s produces %+v", rule, result.Findings)
			}
		}
	}
	if tried < len(lint.Rules())-3 {
		t.Errorf("only %d rules have an example", tried)
	}
}
