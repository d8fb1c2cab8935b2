package report_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/lint"
)

// company returns a report with every part that an outcome can have. Each text that a user
// supplies ends in the suffix.
func company(t testing.TB, suffix string) *report.Report {
	t.Helper()
	r := reportOn(load(t, "a.sbx", `policy "alpha" {}`))
	other := careless(t)
	r.Results = append(r.Results, other.Results...)
	maps.Copy(r.Sources, other.Sources)
	r.Base, r.Config = "main", ".sbxc.hcl"+suffix
	r.Rules = append(r.Rules, lint.Rule{Name: "owned" + suffix, Severity: lint.Medium, Summary: "Name an owner." + suffix, Why: "Someone must answer for it." + suffix})
	alpha := &r.Results[0]
	alpha.Labels, alpha.Environments = map[string]string{"owner": "data-team" + suffix}, []string{"prod" + suffix, "dev"}
	alpha.RenamedFrom, alpha.Grade = &gate.PolicyRef{File: "old.sbx" + suffix, Name: "former"}, lint.Medium
	alpha.Findings = []gate.Finding{{
		Finding:      lint.Finding{Rule: "owned" + suffix, Severity: lint.Medium, Policy: "alpha", Message: "Name an owner.", File: "a.sbx", Line: 1, Column: 1},
		Environments: []string{"staging" + suffix},
	}}
	parent := gate.Finding{Finding: lint.Finding{
		Rule: "access-widened", Severity: lint.High, Policy: "baseline", Message: "the parent widens", Fix: "Undo it.", File: "base.sbx", Line: 4, Column: 3,
	}}
	for i := range 30 {
		child := gate.PolicyRef{File: fmt.Sprintf("t%d.sbx", i), Name: fmt.Sprintf("tool%d%s", i, suffix)}
		parent.Gains = append(parent.Gains, gate.Gain{PolicyRef: child, Text: "can now use 2GiB" + suffix})
		for _, dir := range []string{"/opt/first", "/opt/second"} {
			parent.Gains = append(parent.Gains, gate.Gain{PolicyRef: child, Text: "can now read " + dir + suffix, Preset: "std/node"})
		}
	}
	r.Shared = []gate.Finding{parent, {Finding: lint.Finding{
		Rule: "access-widened", Severity: lint.High, Message: "the configuration is relaxed" + suffix, File: ".sbxc.hcl", Line: 2, Column: 1,
	}}}
	r.Errors = []gate.LoadError{{File: "typo.sbx" + suffix, Line: 7, Column: 3, Message: "unknown attribute" + suffix}, {Line: 1, Column: 1, Message: "no such variable"}}
	r.Deleted = []gate.PolicyRef{{File: "gone.sbx", Name: "retired" + suffix}}
	return r
}

func TestEveryFormatShowsTheWholeOutcome(t *testing.T) {
	everywhere := []string{"typo.sbx", "unknown attribute", "no such variable", "the parent widens", "the configuration is relaxed",
		"tool0", "can now use 2GiB", "std/node", "staging", "former", "retired", "Name an owner."}
	for format, more := range map[report.Format][]string{
		report.Text:     {"typo.sbx:7:3", "data-team", "failed: 2 load errors;", "Someone must answer", "tool0, tool1, tool2 and 27 more: 2 gains from the preset std/node"},
		report.JSON:     {"data-team", "tool29", "/opt/second", `"prod"`},
		report.SARIF:    {`"startLine": 7`, `"id": "owned"`, "tool29", "Someone must answer"},
		report.GitHub:   {"::error file=typo.sbx,line=7,col=3,title=load-error::unknown attribute\n", "::error title=load-error::no such", "::the configuration"},
		report.Markdown: {"typo.sbx:7", "data-team", "tool29", "/opt/second", "prod"},
		report.HTML:     {"typo.sbx:7:3", "data-team", "tool29", "/opt/second", "prod", "Someone must answer"},
	} {
		text := render(t, company(t, ""), format)
		for _, want := range append(more, everywhere...) {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q", format, want)
			}
		}
		if strings.Contains(text, `Policy \"\"`) || strings.Contains(text, `Policy ""`) || strings.Contains(text, "in `  `") {
			t.Errorf("%s names an empty policy", format)
		}
	}
}

func TestALoadErrorNeverPasses(t *testing.T) {
	r := &report.Report{Outcome: &gate.Outcome{Errors: []gate.LoadError{{File: "a.sbx", Line: 1, Column: 1, Message: "broken"}}}, Dir: "/repo"}
	for _, format := range []report.Format{report.Text, report.Markdown, report.HTML} {
		if text := visibleText(t, r, format); strings.Contains(text, "passed") || !strings.Contains(text, "1 load error") {
			t.Errorf("%s: %s", format, text)
		}
	}
	if text := render(t, r, report.JSON); !strings.Contains(text, `"failed": true`) || strings.Contains(text, "null") {
		t.Error(text)
	}
}

func TestJSONHasSharedFindingsAndAllGains(t *testing.T) {
	r := company(t, "")
	var got struct {
		Findings []gate.Finding
		Errors   []gate.LoadError
		Deleted  []gate.PolicyRef
	}
	if err := json.Unmarshal([]byte(render(t, r, report.JSON)), &got); err != nil {
		t.Fatal(err)
	}
	var shared []gate.Finding
	for _, f := range got.Findings {
		if f.Rule == "access-widened" {
			shared = append(shared, f)
		}
	}
	if !reflect.DeepEqual(shared, r.Shared) || !reflect.DeepEqual(got.Errors, r.Errors) || !reflect.DeepEqual(got.Deleted, r.Deleted) {
		t.Errorf("got %+v", got)
	}
}

func TestSummaryAllAndQuiet(t *testing.T) {
	r := company(t, "")
	table := regexp.MustCompile(`\A  policy +owner +grade +worst reach\n  careless +- +critical +take over the host .*\n  alpha +data-team +medium +read the system base`)
	if text := render(t, r, report.Text); !table.MatchString(text) || strings.Contains(text, " cannot ") || strings.Contains(text, "tool29") {
		t.Error(text)
	}
	r.All = true
	if text := render(t, r, report.Text); !table.MatchString(text) || !strings.Contains(text, " cannot ") || !strings.Contains(text, "tool29") ||
		!strings.Contains(text, "/opt/second") || isCut.MatchString(text) {
		t.Error(text)
	}
	r.All, r.Quiet = false, true
	if text := render(t, r, report.Text); !strings.HasPrefix(text, "critical secret-exfiltration") || !strings.Contains(text, "typo.sbx:7:3") ||
		strings.Contains(text, "worst reach") || strings.Contains(text, "failed") {
		t.Error(text)
	}
}

func TestOutcomeStaysText(t *testing.T) {
	r := company(t, attack)
	for _, all := range []bool{false, true} {
		r.All = all
		checkNoControlCharacter(t, r)
	}
	elements(t, render(t, r, report.HTML), pageTags, pageAttributes)
	elements(t, markdownToHTML(t, render(t, r, report.Markdown)), commentTags, "class")
}

func TestALongListDoesNotDisplaceAFindingInAComment(t *testing.T) {
	r := company(t, "")
	for i := range 5000 {
		r.Shared[0].Gains = append(r.Shared[0].Gains, gate.Gain{PolicyRef: gate.PolicyRef{Name: "tool"}, Text: fmt.Sprint("can now read /srv/", i)})
	}
	text := render(t, r, report.Markdown)
	if len(text) > 65536 || !strings.Contains(text, "the parent widens") || !strings.Contains(text, "Name an owner.") || !strings.Contains(text, "do not fit") {
		t.Errorf("%d bytes: %.2000s", len(text), text)
	}
}

func TestCredentialIsWithheldWhenItsRuleIsOff(t *testing.T) {
	r := reportOn(load(t, "p.sbx", "policy \"p\" {\n  env { set = { A = \"ghp_"+strings.Repeat("a1B2", 9)+"\" } }\n}"))
	r.Results[0].Findings[0].Rule = "another-rule"
	for _, format := range []report.Format{report.Text, report.HTML} {
		if text := render(t, r, format); strings.Contains(text, "a1B2") || !strings.Contains(text, "not shown") {
			t.Errorf("%s: %s", format, text)
		}
	}
}

func BenchmarkRender(b *testing.B) {
	r := fixture(b, "coding-agent.sbx")
	for i := range 999 {
		result := r.Results[0]
		result.Name = fmt.Sprint("agent", i)
		r.Results = append(r.Results, result)
	}
	for _, format := range report.Formats() {
		b.Run(format, func(b *testing.B) {
			for b.Loop() {
				if err := r.Render(io.Discard, report.Format(format)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
