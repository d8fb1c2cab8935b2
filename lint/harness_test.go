package lint_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

var options = lint.Options{Today: time.Date(2027, 6, 30, 23, 0, 0, 0, time.UTC)}

// load parses the body of a policy, or a whole file. So that a case fits on one line, "; " and the
// spaces inside braces are replaced with line breaks. A body that lists no capabilities gets all of
// them.
func load(t testing.TB, text string) []*policy.Policy {
	t.Helper()
	if !strings.Contains(text, `policy "`) {
		if !strings.Contains(text, "capabilities") {
			text += `; capabilities = ["full_file", "full_network", "spawn_process", "environment_access", "database_read", "cache_access", "queue_publish"]`
		}
		text = `policy "p" { ` + text + ` }`
	}
	path := filepath.Join(t.TempDir(), "p.sbx")
	if err := os.WriteFile(path, []byte(strings.NewReplacer("; ", "\n", "{ ", "{\n", " }", "\n}").Replace(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return file.Policies
}

func subject(t testing.TB, text string) lint.Subject {
	t.Helper()
	return lint.Subject{Policy: load(t, text)[0], File: "p.sbx"}
}

func checkOne(s lint.Subject) lint.Result { return lint.Check([]lint.Subject{s}, options)[0] }

// check lints the policies of a text as a set, and returns the first with its result.
func check(t testing.TB, text string) (*policy.Policy, lint.Result) {
	t.Helper()
	var subjects []lint.Subject
	for _, p := range load(t, text) {
		subjects = append(subjects, lint.Subject{Policy: p, File: "p.sbx"})
	}
	return subjects[0].Policy, lint.Check(subjects, options)[0]
}

func findingsOf(result lint.Result, rule string) []lint.Finding {
	return slices.DeleteFunc(slices.Clone(result.Findings), func(f lint.Finding) bool { return f.Rule != rule })
}

// ruleTest checks one rule against policy texts.
type ruleTest struct {
	*testing.T
	rule string
}

// fires expects exactly one finding of the rule, with the given Match.
func (t ruleTest) fires(match, text string) lint.Finding {
	t.Helper()
	p, result := check(t, text)
	found := findingsOf(result, t.rule)
	if len(found) != 1 || found[0].Match != match {
		t.Errorf("%s\nwant one %s on %q, got %+v", text, t.rule, match, result.Findings)
		return lint.Finding{}
	}
	checkWitness(t, p, found[0])
	return found[0]
}

// quiet expects no finding of the rule.
func (t ruleTest) quiet(text string) {
	t.Helper()
	if _, result := check(t, text); len(findingsOf(result, t.rule)) > 0 {
		t.Errorf("%s\nwant no %s, got %+v", text, t.rule, findingsOf(result, t.rule))
	}
}

// checkWitness verifies that a finding is complete, and that Decide agrees with its witness.
func checkWitness(t testing.TB, p *policy.Policy, f lint.Finding) {
	t.Helper()
	if f.Message == "" || f.Fix == "" || f.Line < 1 || f.Column < 1 {
		t.Errorf("incomplete finding %+v", f)
	}
	if f.Witness == "" {
		return
	}
	access, err := policy.ParseAccess(f.Witness)
	if err != nil {
		t.Fatalf("%s: %v", f.Rule, err)
	}
	if d := p.Decider(policy.AssumedLayout()).Decide(access); d.ReachesHost() == (f.Rule == "dead-rule") {
		t.Errorf("%s: witness %q gets %+v", f.Rule, f.Witness, d)
	}
}

func egress(hosts, more string) string {
	return `egress "e" { hosts = [` + hosts + `]; ` + more + ` }; `
}
func paths(lists string) string { return `paths { ` + lists + ` }; ` }
func socket(path string) string { return `network { sockets = ["` + path + `"] }; ` }

const (
	withSecrets = `extends = ["std/secrets"]; `
	withRepo    = `extends = ["std/repo"]; `
)

var anAPI = egress(`"api.example.com"`, "")
