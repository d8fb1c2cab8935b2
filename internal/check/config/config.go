// Package config reads .sbxc.hcl, which adapts the CI gate to an organisation. Nothing that runs a
// sandbox reads that file.
package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

const (
	// version is the only version of the format so far. A file that states none has this one.
	version = "1"

	maxEnvironments = 32
	maxChecks       = 1000
	maxWaiverDays   = 36_500
)

// Config is the content of one file.
type Config struct {
	// Path is empty for the defaults. Text is the file as UTF-8.
	Path string
	Text []byte

	// Boundary is a reference from the working directory, or "".
	Boundary     string
	FailOn       lint.Severity
	Environments []Environment
	Lint         lint.Config
	// Waivers accept changes that have no policy block of this repository to hold a waiver.
	Waivers []policy.Waiver

	// conditions has the tokens of each check's condition, by the check's name.
	conditions   map[string]string
	descriptions descriptions
	// positions has the position of each setting, by a name such as `rule "x"`.
	positions map[string]policy.Position
}

// Environment is a set of values for the policies' variables.
type Environment struct {
	Name string
	Vars lang.Values
	// literal is the values as HCL, with sorted keys.
	literal string
}

// Defaults names the check without any environment's values.
const Defaults = "defaults"

// Lacks returns the environments of another configuration, which may be nil, whose values none of c's has.
func (c *Config) Lacks(other *Config) []Environment {
	if other == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(other.Environments), func(e Environment) bool {
		return slices.ContainsFunc(c.Environments, func(own Environment) bool { return own.literal == e.literal })
	})
}

// Default returns the configuration that applies without a file.
func Default() *Config {
	return &Config{
		FailOn: lint.High, Lint: lint.Config{Severities: map[string]lint.Severity{}},
		conditions: map[string]string{}, positions: map[string]policy.Position{}, descriptions: descriptions{used: map[string]*usage{}},
	}
}

// Parse decodes a file. If the text is invalid, the error is a [lang.Diagnostics].
func Parse(path string, text []byte) (*Config, error) {
	if err := hcleval.CheckSize(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	ev, c := hcleval.New(), Default()
	top := ev.Read(path, text, "the configuration")
	c.Path, c.Text = path, ev.Sources[filepath.Base(path)]
	hcleval.Scalar(top, "version", func(e hcleval.Entry) (string, error) {
		if e.Text != version {
			return "", fmt.Errorf("this sbxc reads only version %s; use a later release", version)
		}
		return e.Text, nil
	})
	c.Boundary, _ = hcleval.Scalar(top, "boundary", c.asBoundary)
	if severity, ok := hcleval.Scalar(top, "fail_on", asSeverity("none")); ok {
		c.FailOn = severity
	}
	c.record(top, "boundary", "fail_on")
	c.named(top, "check", c.decodeCheck)
	c.named(top, "rule", c.decodeRule)
	c.named(top, "environment", c.decodeEnvironment)
	top.Single("waivers", c.decodeWaiverRules)
	top.Single("sensitive", c.decodeSensitive)
	top.Labelled("waive", c.decodeWaiver)
	top.Finish()
	if err := hcleval.Err[lang.Diagnostics](ev, path); err != nil {
		return nil, err
	}
	return c, nil
}

// Position returns where a setting is written, or the start of the file.
func (c *Config) Position(setting string) policy.Position {
	if at, ok := c.positions[setting]; ok {
		return at
	}
	return policy.Position{Line: 1, Column: 1}
}

func (c *Config) record(b *hcleval.Body, attributes ...string) {
	for _, name := range attributes {
		if attr := b.Syntax.Attributes[name]; attr != nil {
			c.positions[name] = hcleval.Position(attr.NameRange)
		}
	}
}

func settingName(kind, label string) string { return kind + " " + strconv.Quote(label) }

// named decodes the blocks of a kind, whose names must differ.
func (c *Config) named(top *hcleval.Body, kind string, decode func(string, *hcleval.Body)) {
	top.Labelled(kind, func(label string, b *hcleval.Body) {
		name := settingName(kind, label)
		if first, twice := c.positions[name]; twice {
			b.Errorf(b.Origin.Position, "%s is already declared at %s; merge the two", name, first)
		}
		c.positions[name] = b.Origin.Position
		decode(label, b)
	})
}

func (c *Config) asBoundary(e hcleval.Entry) (string, error) {
	switch {
	case strings.TrimSpace(e.Text) == "" || strings.HasPrefix(e.Text, "~") || strings.HasPrefix(e.Text, "git::"):
		return "", fmt.Errorf("%q is not a file; name one relative to this file, as in \"./security/boundary.sbx\"", e.Text)
	case filepath.IsAbs(e.Text):
		return e.Text, nil
	}
	return filepath.Join(filepath.Dir(c.Path), e.Text), nil
}

// asSeverity returns a parser for severities. none is the word for [lint.None], or "" if that is no choice.
func asSeverity(none string) func(hcleval.Entry) (lint.Severity, error) {
	words := []string{none, "low", "medium", "high", "critical"}
	choices := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "" })
	return func(e hcleval.Entry) (lint.Severity, error) {
		word, err := hcleval.OneOf("severity", choices...)(e)
		return lint.Severity(max(slices.Index(words, word), 0)), err
	}
}

// Rules describes lint's rules, the checks, and the rule about the configuration itself, each with the
// severity that it has under the configuration. A rule that is turned off has none.
func (c *Config) Rules() []lint.Rule {
	rules := append(lint.Rules(), Relaxed)
	for _, check := range c.Lint.Rules {
		rules = append(rules, check.Rule)
	}
	for i := range rules {
		if severity, set := c.Lint.Severities[rules[i].Name]; set {
			rules[i].Severity = severity
		}
	}
	return rules
}

func (c *Config) decodeRule(name string, b *hcleval.Body) {
	severity, ok := hcleval.Scalar(b, "severity", asSeverity("off"))
	b.Require("severity", `"high"`)
	rules := c.Rules()
	var names []string
	for _, rule := range rules {
		names = append(names, rule.Name)
	}
	switch i := slices.Index(names, name); {
	case i < 0:
		b.Errorf(b.Origin.Position, "there is no rule %q%s", name, hcleval.Hint(name, names))
	case ok && severity < rules[i].Severity && (name == "boundary-exceeded" || name == Relaxed.Name):
		b.Errorf(b.Origin.Position, "%s cannot be lowered; remove this block", name)
	case ok:
		c.Lint.Severities[name] = severity
	}
}

func (c *Config) decodeEnvironment(name string, b *hcleval.Body) {
	if name == Defaults {
		b.Errorf(b.Origin.Position, "reports use %q for the check without any environment; choose another name", name)
	}
	fields, values := hcleval.Object(b, "vars", `{ env = "prod" }`), map[string]cty.Value{}
	for _, field := range fields {
		values[field.Key] = field.Value
	}
	environment := Environment{name, lang.Values(varset.Fields(c.Path, fields)), hcleval.Literal(cty.ObjectVal(values))}
	if c.Environments = append(c.Environments, environment); len(c.Environments) > maxEnvironments {
		b.Exhaust(b.Origin.Position, fmt.Sprintf("a configuration is limited to %d environments", maxEnvironments))
	}
}

func (c *Config) decodeWaiverRules(b *hcleval.Body) {
	c.Lint.MaxWaiverDays, _ = hcleval.Scalar(b, "max_days", func(e hcleval.Entry) (int, error) {
		days, err := strconv.Atoi(strings.TrimSpace(e.Text))
		if err != nil || days < 1 || days > maxWaiverDays {
			return 0, fmt.Errorf("%q is not a number of days from 1 to %d", e.Text, maxWaiverDays)
		}
		return days, nil
	})
	c.Lint.WaiverReason, _ = hcleval.Scalar(b, "reason", func(e hcleval.Entry) (*regexp.Regexp, error) {
		if !b.ChargePattern(e) {
			return nil, nil
		}
		return regexp.Compile(e.Text)
	})
	c.record(b, "max_days", "reason")
}

var variablePattern = regexp.MustCompile(`^[A-Za-z0-9_*]+$`)

func (c *Config) decodeSensitive(b *hcleval.Body) {
	c.positions["sensitive"] = b.Origin.Position
	c.Lint.SensitivePaths = hcleval.List(b, "paths", func(e hcleval.Entry) (policy.Path, error) {
		if strings.Contains(e.Text, "**") {
			return "", fmt.Errorf("%q contains **, which a sensitive path cannot; name the directory, which includes all beneath it", e.Text)
		}
		path, err := policy.ParsePath(e.Text)
		if err == nil && slices.ContainsFunc(strings.Split(string(path), "/"), func(name string) bool { return strings.Count(name, "*") > 1 }) {
			err = fmt.Errorf("%q has a name with several *; a name in a sensitive path may contain one", e.Text)
		}
		return path, err
	})
	c.Lint.SensitiveHosts = hcleval.List(b, "hosts", hcleval.Via(policy.ParseHostPattern))
	c.Lint.SensitiveEnv = hcleval.List(b, "env", func(e hcleval.Entry) (string, error) {
		if !variablePattern.MatchString(e.Text) {
			return "", fmt.Errorf("%q is not the name of a variable, or a pattern such as \"BILLING_*\"", e.Text)
		}
		return e.Text, nil
	})
}

func (c *Config) decodeWaiver(rule string, b *hcleval.Body) {
	if rule != waiving.ConfigRelaxed && rule != waiving.AccessWidened {
		b.Errorf(b.Origin.Position, "a waiver of %q belongs in the policy that has the finding; move it there", rule)
	}
	waiver := policy.Waiver{Rule: rule, Origin: b.Origin}
	waiver.Match, _ = hcleval.Scalar(b, "match", hcleval.AsText)
	waiver.Reason, _ = hcleval.Scalar(b, "reason", hcleval.AsText)
	waiver.Expires, _ = hcleval.Scalar(b, "expires", hcleval.Via(waiving.ParseDay))
	b.Require("match", `"what the finding prints"`)
	b.Require("reason", `"Why this is acceptable."`)
	c.Waivers = append(c.Waivers, waiver)
}
