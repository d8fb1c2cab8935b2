package lint_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// configured returns each finding as "SEVERITY RULE", followed by "waived" if it is.
func configured(t *testing.T, config lint.Config, text string) (found []string) {
	t.Helper()
	for _, f := range lint.Check([]lint.Subject{subject(t, text)}, lint.Options{Today: options.Today, Config: &config})[0].Findings {
		if line := fmt.Sprint(f.Severity, " ", f.Rule); f.Waived {
			found = append(found, line+" waived")
		} else if f.Rule != "unused-capability" {
			found = append(found, line)
		}
	}
	return found
}

func TestSeverities(t *testing.T) {
	keys := paths(`read = ["~/.ssh"]`) + anAPI
	for _, c := range []struct {
		rule     string
		severity lint.Severity
		text     string
		want     string
	}{
		{"plaintext-egress", lint.High, egress(`"a.example.com"`, "ports = [80]"), "high plaintext-egress"},
		{"plaintext-egress", lint.None, egress(`"a.example.com"`, "ports = [80]") + `waive "plaintext-egress" { reason = "Old." }`, ""},
		// Lowering the graver rule must not hide what the policy would get without egress.
		{"secret-exfiltration", lint.None, keys, "high secret-read"},
		{"secret-exfiltration", lint.Low, keys, "high secret-read, low secret-exfiltration"},
		{"secret-env", lint.Medium, `env { pass = ["GH_TOKEN"] }; ` + anAPI, "high secret-env"},
		{"secret-env", lint.Low, `env { pass = ["GH_TOKEN"] }; ` + anAPI, "low secret-env"},
	} {
		if got := strings.Join(configured(t, lint.Config{Severities: map[string]lint.Severity{c.rule: c.severity}}, c.text), ", "); got != c.want {
			t.Errorf("%s at %s: got %q, want %q", c.rule, c.severity, got, c.want)
		}
	}
	s := subject(t, anAPI)
	s.Boundary = load(t, "")[0]
	config := &lint.Config{Severities: map[string]lint.Severity{"boundary-exceeded": lint.None}}
	if !lint.Check([]lint.Subject{s}, lint.Options{Config: config})[0].Fails(lint.Critical) {
		t.Error("boundary-exceeded was turned off")
	}
}

func TestRulesForWaivers(t *testing.T) {
	config := lint.Config{MaxWaiverDays: 90, WaiverReason: regexp.MustCompile(`SEC-[0-9]+`)}
	void := []string{"critical container-socket", "low stale-waiver"}
	for waiver, want := range map[string][]string{
		`reason = "See SEC-12."; expires = "2027-09-28"`: {"critical container-socket waived"},
		`reason = "See SEC-12."; expires = "2027-09-29"`: void,
		`reason = "See SEC-12."`:                         void,
		`reason = "Trust me."; expires = "2027-07-01"`:   void,
	} {
		if got := configured(t, config, socket("/run/docker.sock")+`waive "container-socket" { `+waiver+` }`); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", waiver, got, want)
		}
	}
}

func TestCustomRules(t *testing.T) {
	config := lint.Config{Rules: []lint.CustomRule{
		{Rule: lint.Rule{Name: "no-api", Severity: lint.High}, Deny: []policy.Access{{Verb: policy.Connect, Host: "api.example.com", Port: 443}}},
		{Rule: lint.Rule{Name: "described", Severity: lint.Medium}, Condition: func(s lint.Subject) (bool, error) {
			if s.Policy.Description == "?" {
				return true, errors.New("unclear")
			}
			return s.Policy.Description != "", nil
		}},
	}}
	const described = `description = "A tool."; `
	for text, want := range map[string]string{
		described:           "",
		`description = "?"`: "medium described",
		anAPI:               "high no-api, medium described",
		described + egress(`"api.example.com"`, "approve = true"):          "high no-api",
		described + anAPI + `waive "no-api" { reason = "It is the API." }`: "high no-api waived",
		described + `waive "no-api" { reason = "It was the API." }`:        "low stale-waiver",
	} {
		if got := strings.Join(configured(t, config, text), ", "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
