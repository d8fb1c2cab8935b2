package config

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/lint"
)

// Relaxed is the rule that reports a change to what judges the policies.
var Relaxed = lint.Rule{
	Name:     waiving.ConfigRelaxed,
	Severity: lint.High,
	Summary:  "The change relaxes the configuration or its boundary, or changes the lock file.",
	Why:      "The base revision judges this change, but the new files would judge every later one.",
	Fix:      "Undo the change, or add this waiver to " + FileName + " and fill in the reason.",
}

// Relaxation is one way in which a configuration may let something pass that an earlier one did not.
type Relaxation struct {
	// Setting is the argument for [Config.Position].
	Setting string
	// Text is a phrase that follows "the change". Waivers match it, so it differs if the change does.
	Text string
}

type relaxations []Relaxation

func (r *relaxations) add(setting, format string, args ...any) {
	*r = append(*r, Relaxation{setting, fmt.Sprintf(format, args...)})
}

// Relaxations compares two configurations, apart from their boundaries.
func Relaxations(older, newer *Config) []Relaxation {
	var r relaxations
	if older.FailOn != lint.None && (newer.FailOn == lint.None || newer.FailOn > older.FailOn) {
		r.add("fail_on", "sets fail_on to %s instead of %s", newer.FailOn, older.FailOn)
	}
	r.severities(older, newer)
	r.checks(older, newer)
	r.environments(older, newer)
	r.waiverRules(&older.Lint, &newer.Lint)
	for _, gone := range slices.Concat(
		missing(older.Lint.SensitivePaths, newer.Lint.SensitivePaths), missing(older.Lint.SensitiveHosts, newer.Lint.SensitiveHosts),
		missing(older.Lint.SensitiveEnv, newer.Lint.SensitiveEnv),
	) {
		r.add("sensitive", "no longer lists %s as sensitive", gone)
	}
	return r
}

// missing returns the text of each older item that the newer list lacks.
func missing[T comparable](older, newer []T) (texts []string) {
	seen := map[T]bool{}
	for _, item := range newer {
		seen[item] = true
	}
	for _, item := range older {
		if !seen[item] {
			seen[item], texts = true, append(texts, fmt.Sprint(item))
		}
	}
	return texts
}

func (r *relaxations) severities(older, newer *Config) {
	now := map[string]lint.Severity{}
	for _, rule := range newer.Rules() {
		now[rule.Name] = rule.Severity
	}
	for _, rule := range older.Rules() {
		setting := settingName("rule", rule.Name)
		if _, overridden := newer.positions[setting]; !overridden {
			setting = settingName("check", rule.Name)
		}
		switch severity, kept := now[rule.Name]; {
		case severity >= rule.Severity:
		case !kept:
			r.add(setting, "removes the check %s", rule.Name)
		case severity == lint.None:
			r.add(setting, "turns %s off", rule.Name)
		default:
			r.add(setting, "lowers %s from %s to %s", rule.Name, rule.Severity, severity)
		}
	}
}

func (r *relaxations) checks(older, newer *Config) {
	for _, was := range older.Lint.Rules {
		i := slices.IndexFunc(newer.Lint.Rules, func(check lint.CustomRule) bool { return check.Name == was.Name })
		if i < 0 {
			continue
		}
		setting := settingName("check", was.Name)
		for _, access := range missing(was.Deny, newer.Lint.Rules[i].Deny) {
			r.add(setting, "removes %s from the check %s", access, was.Name)
		}
		// Whether one expression implies another cannot be decided in general.
		if before, after := older.conditions[was.Name], newer.conditions[was.Name]; before != "" && after != before {
			r.add(setting, "changes the condition of the check %s (digest %s)", was.Name, waiving.Digest(after))
		}
	}
}

func (r *relaxations) environments(older, newer *Config) {
	// An environment that is only renamed still gets checked.
	for _, was := range newer.Lacks(older) {
		setting := settingName("environment", was.Name)
		if i := slices.IndexFunc(newer.Environments, func(e Environment) bool { return e.Name == was.Name }); i < 0 {
			r.add(setting, "removes the environment %s", was.Name)
		} else {
			r.add(setting, "changes the variables of the environment %s (digest %s)", was.Name, waiving.Digest(newer.Environments[i].literal))
		}
	}
}

func (r *relaxations) waiverRules(older, newer *lint.Config) {
	switch was, now := older.MaxWaiverDays, newer.MaxWaiverDays; {
	case was != 0 && now == 0:
		r.add("max_days", "lets waivers last for ever instead of %d days", was)
	case was != 0 && now > was:
		r.add("max_days", "lets waivers last %d days instead of %d", now, was)
	}
	switch was, now := older.WaiverReason, newer.WaiverReason; {
	case was != nil && now == nil:
		r.add("reason", "accepts any reason in a waiver")
	case was != nil && now.String() != was.String():
		r.add("reason", "accepts reasons that match %s instead of %s", now, was)
	}
}
