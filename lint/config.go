package lint

import (
	"regexp"

	"github.com/sbxc/sbxc/policy"
)

// Config adapts lint to an organisation. The zero value changes nothing.
type Config struct {
	// Severities raises or lowers the findings of the named rules, and [None] turns a rule off. Only a severity
	// below [Rule.Severity] lowers a finding. An entry for boundary-exceeded is ignored.
	Severities map[string]Severity

	// MaxWaiverDays, if not zero, voids a waiver that does not expire within that many days.
	MaxWaiverDays int
	// WaiverReason, if set, voids a waiver whose reason it does not match.
	WaiverReason *regexp.Regexp

	// SensitivePaths are treated as credential stores. A name in one may contain *, but not **.
	SensitivePaths []policy.Path
	// SensitiveHosts are reported wherever a policy can reach one.
	SensitiveHosts []policy.HostPattern
	// SensitiveEnv are patterns of variables that are treated as credentials.
	SensitiveEnv []string

	// Rules are checked for every policy, and reported and waived as lint's own are.
	Rules []CustomRule
}

// CustomRule is an organisation's own check. Its Summary is the message of its findings.
type CustomRule struct {
	Rule
	// Deny lists accesses that no policy may allow, with or without approval.
	Deny []policy.Access
	// Condition, if set, must hold for every subject. It is called concurrently. An error is a finding too.
	Condition func(Subject) (bool, error)
}

func (c CustomRule) check(a *analysis) (violations []violation) {
	for _, access := range c.Deny {
		if decision := a.Decide(access); decision.Effect != policy.Deny {
			violations = append(violations, violation{
				cause: causeOf(decision), witness: access, message: c.Summary + " The policy allows " + access.String(),
			})
		}
	}
	if c.Condition == nil {
		return violations
	}
	v := violation{cause: cause{entry: "condition"}, message: c.Summary}
	holds, err := c.Condition(a.Subject)
	if err != nil {
		v.message += " The condition cannot be evaluated: " + err.Error()
	}
	if err != nil || !holds {
		violations = append(violations, v)
	}
	return violations
}

// configuredRules returns the rules that are not turned off, in the order in which they run.
func (c *Config) configuredRules() (enabled []*rule) {
	var all []*rule
	for _, custom := range c.Rules {
		all = append(all, &rule{Rule: custom.Rule, check: custom.check})
	}
	for _, r := range append(all, rules()...) {
		if severity, set := c.severityOf(r.Name); !set || severity != None {
			enabled = append(enabled, r)
		}
	}
	return enabled
}

func (c *Config) severityOf(rule string) (severity Severity, set bool) {
	severity, set = c.Severities[rule]
	return severity, set && rule != boundaryExceededName
}
