package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

var checkName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

func (c *Config) decodeCheck(name string, b *hcleval.Body) {
	switch {
	case len(c.Lint.Rules) == maxChecks:
		b.Exhaust(b.Origin.Position, fmt.Sprintf("a configuration is limited to %d checks", maxChecks))
	case !checkName.MatchString(name):
		b.Errorf(b.Origin.Position, "a check's name is up to 64 letters, digits, dots, dashes and underscores, as in \"no-billing\"")
	case slices.ContainsFunc(Default().Rules(), func(rule lint.Rule) bool { return rule.Name == name }):
		b.Errorf(b.Origin.Position, "%s is one of lint's own rules; give the check another name", name)
	}
	before := b.ErrorCount()
	severity, _ := hcleval.Scalar(b, "severity", asSeverity(""))
	message, _ := hcleval.Scalar(b, "message", hcleval.AsText)
	check := lint.CustomRule{
		Rule: lint.Rule{
			Name: name, Severity: cmp.Or(severity, lint.High), Summary: cmp.Or(strings.TrimSpace(message), "The policy fails the check "+name+"."),
			Why: "Your organisation requires this of every policy.", Fix: "Change the policy, or waive the check with a reason.",
		},
		Deny: hcleval.List(b, "deny", hcleval.Via(parseOneAccess)),
	}
	if attr := b.Syntax.Attributes["condition"]; attr != nil {
		c.conditions[name] = tokensOf(attr.Expr.Range().SliceBytes(c.Text))
	} else if len(check.Deny) == 0 && b.ErrorCount() == before {
		b.Errorf(b.Origin.Position, `check %q checks nothing; give it deny = ["read /srv/payroll"], or a condition`, name)
	}
	if condition := b.Compile("condition", "policy"); condition != nil {
		for _, use := range condition.Uses {
			if known := describedKeys(); !slices.Contains(known, use.Text) {
				b.Errorf(use.Origin.Position, "policy has no attribute %q%s", use.Text, hcleval.Hint(use.Text, known))
			}
			attributes, only := condition.ElementUses[use]
			c.descriptions.use(use.Text, attributes, !only)
		}
		c.descriptions.whole = c.descriptions.whole || condition.UsesWhole
		check.Condition = func(subject lint.Subject) (bool, error) {
			return condition.Holds(c.descriptions.of(subject))
		}
	}
	c.Lint.Rules = append(c.Lint.Rules, check)
}

// parseOneAccess refuses a wildcard, which would be taken as one file's name and so let every other pass.
func parseOneAccess(text string) (policy.Access, error) {
	if strings.Contains(text, "*") {
		return policy.Access{}, fmt.Errorf("%q has a wildcard, but a check denies single accesses; for a directory or a domain, use the sensitive block", text)
	}
	return policy.ParseAccess(text)
}

// tokensOf returns an expression without its layout and comments.
func tokensOf(expression []byte) string {
	tokens, _ := hclsyntax.LexExpression(expression, "", hcl.InitialPos)
	var text strings.Builder
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenNewline && token.Type != hclsyntax.TokenComment {
			text.Write(token.Bytes)
			text.WriteByte(0)
		}
	}
	return text.String()
}
