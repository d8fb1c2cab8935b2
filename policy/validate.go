package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"strings"
)

// Problem is a reason why a policy cannot be compiled.
type Problem struct {
	Message string
	// Origin is the offending entry. Show its Editable position.
	Origin Origin
	// Lacking means that the fix is to add something elsewhere in the policy.
	Lacking bool
}

// Error returns FILE:LINE: MESSAGE.
func (p Problem) Error() string {
	return strings.TrimPrefix(p.Origin.Editable().String()+": "+p.Message, ": ")
}

type validation struct {
	*Policy
	problems []Problem
	// missed records the capabilities whose absence has been reported.
	missed map[Capability]bool
}

// Validate lists the policy's contradictions, and the entries that no layer can enforce. A
// policy with problems must not be compiled or run.
func (p *Policy) Validate() []Problem {
	v := &validation{Policy: p, missed: map[Capability]bool{}}
	if !slices.Contains([]Isolation{"", Process, GVisor, MicroVM, Wasm}, p.Isolation) {
		v.invalid(p.Origin, "unknown isolation %q", p.Isolation)
	}
	v.checkPaths()
	v.checkPrograms()
	v.checkNetwork()
	v.checkSecrets()
	v.checkEnv()
	v.checkSyscalls()
	v.checkQuotas()
	v.checkUndo()
	v.checkInput()
	unique(v, "pool", p.Pools, func(x Pool) (string, Origin) { return x.Name, x.Origin })
	// An inherited test may share a name with another, and both must hold.
	ownTests := slices.DeleteFunc(slices.Clone(p.Tests), func(x Test) bool { return x.From != "" })
	unique(v, "test", ownTests, func(x Test) (string, Origin) { return x.Name, x.Origin })
	v.checkClaims()
	for _, waiver := range p.Waivers {
		if strings.TrimSpace(waiver.Reason) == "" {
			v.missing(waiver.Origin, "waive %q needs a reason", waiver.Rule)
		}
	}
	return v.problems
}

func (v *validation) invalid(at Origin, format string, args ...any) {
	v.problems = append(v.problems, Problem{Message: fmt.Sprintf(format, args...), Origin: at})
}

func (v *validation) missing(at Origin, format string, args ...any) {
	v.problems = append(v.problems, Problem{Message: fmt.Sprintf(format, args...), Origin: at, Lacking: true})
}

// need reports the first grant that lacks a capability. Any one of anyOf is enough.
func (v *validation) need(at Origin, grant func() string, anyOf ...Capability) {
	if slices.ContainsFunc(anyOf, v.Has) || v.missed[anyOf[0]] {
		return
	}
	v.missed[anyOf[0]] = true
	what, names := grant(), string(anyOf[0])
	if at.FromPreset() {
		what += ", from " + at.File + ","
	}
	for _, other := range anyOf[1:] {
		names += " or " + string(other)
	}
	v.missing(at, "%s needs the capability %s; add %q to the capabilities of policy %q", what, names, anyOf[0], v.Name)
}

func named(text string) func() string { return func() string { return text } }

func unique[T any](v *validation, kind string, blocks []T, label func(T) (string, Origin)) {
	seen := make(map[string]Origin, len(blocks))
	for _, block := range blocks {
		name, at := label(block)
		if first, twice := seen[name]; twice {
			v.invalid(at, "%s %q is already declared at %s; give each its own name", kind, name, first)
		} else {
			seen[name] = at
		}
	}
}

func isVariableName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r == '=' || r <= ' ' })
}

// checkClaims rejects a claim about a subject pattern. No message has a wildcard in its
// subject, so a claim that one is denied would pass while matching subjects are allowed.
func (v *validation) checkClaims() {
	for _, test := range v.Tests {
		for _, claim := range test.Claims {
			if a := claim.Access; a.Verb == Publish && !isLiteralSubject(a.Name) {
				v.invalid(claim.Origin, "%q is not one literal subject; a test names a subject without wildcards, such as \"jobs.build\"", a.Name)
			}
		}
	}
}

func (v *validation) checkEnv() {
	for _, pass := range v.Env.Pass {
		v.need(pass.Origin, named("env.pass"), EnvironmentAccess)
		bare := strings.Trim(pass.Pattern, "${}")
		if !isVariableName(pass.Pattern) || pass.Pattern[0] == '$' && bare == "" {
			v.invalid(pass.Origin, "%q is not a variable's name; env.pass takes names, and env.set values", pass.Pattern)
		} else if pass.Pattern[0] == '$' {
			v.invalid(pass.Origin, "%q is not a variable's name; write %q", pass.Pattern, bare)
		}
	}
	for _, set := range v.Env.Set {
		if !isVariableName(set.Name) {
			v.invalid(set.Origin, "%q is not a variable's name", set.Name)
		} else if strings.ContainsRune(set.Value, 0) {
			v.invalid(set.Origin, "the value of %s contains a NUL byte, which an environment variable cannot", set.Name)
		}
	}
}

func (v *validation) checkSyscalls() {
	for _, rule := range v.Syscalls.Deny {
		if err := checkSyscallDeny(rule.Name); err != nil {
			v.invalid(rule.Origin, "%v", err)
		}
	}
	for _, rule := range v.Syscalls.Allow {
		if err := checkSyscallRule(rule.Name); err != nil {
			v.invalid(rule.Origin, "%v", err)
		}
		if slices.Contains([]string{"fork", "vfork", "clone", "clone3"}, rule.Name) {
			v.need(rule.Origin, named(fmt.Sprintf("syscalls.allow %q", rule.Name)), SpawnProcess)
		}
	}
}

func (v *validation) checkQuotas() {
	for _, name := range slices.Sorted(maps.Keys(v.Quotas)) {
		limit := v.Quotas[name]
		switch {
		case !slices.Contains(QuotaNames(), name):
			v.invalid(limit.Origin, "unknown quota %q", name)
		case limit.Unlimited:
		case limit.Value < 0:
			v.invalid(limit.Origin, "quota.%s cannot be negative", name)
		case limit.Value == 0 && slices.Contains([]QuotaName{
			QuotaMemory, QuotaCPU, QuotaTimeout, QuotaProcesses, QuotaOpenFiles, QuotaDiskRead, QuotaDiskWrite, QuotaConnectTimeout,
		}, name):
			v.invalid(limit.Origin, `nothing can run with quota.%s at zero; write "unlimited" for no limit`, name)
		}
	}
}

func (v *validation) checkUndo() {
	if v.Undo != nil && (v.Undo.Keep <= 0 || v.Undo.Size <= 0) {
		v.invalid(v.Undo.Origin, "nothing can be undone unless undo.keep and undo.size are above zero; leave out the undo block to keep nothing")
	}
}

func (v *validation) checkInput() {
	if v.Input == nil {
		return
	}
	for _, pattern := range v.Input.Reject {
		if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
			v.invalid(v.Input.Origin, "input.reject %q is not an RE2 expression: %v", pattern, err)
		}
	}
	if v.Input.Schema == "" {
		return
	}
	var schema any
	if err := json.Unmarshal([]byte(v.Input.Schema), &schema); err != nil {
		v.invalid(v.Input.Origin, "input.schema is not JSON")
	} else if keyword := outsideReference(schema); keyword != "" {
		v.invalid(v.Input.Origin, "input.schema has a %s that points outside it; put what it names under $defs, and refer to that with #", keyword)
	}
}

// outsideReference returns a keyword that would make a validator load another document.
func outsideReference(schema any) string {
	var parts []any
	switch node := schema.(type) {
	case []any:
		parts = node
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			target, isText := node[key].(string)
			_, site, _ := strings.Cut(target, "://")
			if isText && (key == "$ref" || key == "$dynamicRef" || key == "$recursiveRef") && !strings.HasPrefix(target, "#") ||
				isText && key == "$schema" && !strings.HasPrefix(site, "json-schema.org/") {
				return key
			}
			parts = append(parts, node[key])
		}
	}
	for _, part := range parts {
		if keyword := outsideReference(part); keyword != "" {
			return keyword
		}
	}
	return ""
}
