package lsp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// meaning says what one entry comes to, once its policy is merged with its parents. Each statement is a decision of the policy.
type meaning struct {
	*policy.Decider
	// isHere selects the entry's rules. An expression, and a preset, can stand for many.
	isHere func(policy.Origin) bool
}

func (m meaning) describe() (lines []string) {
	p := m.Policy()
	for _, rule := range p.Paths {
		if m.isHere(rule.Origin) {
			lines = append(lines, m.path(rule)...)
		}
	}
	for i := range p.Egress {
		for _, host := range p.Egress[i].Hosts {
			if m.isHere(host.Origin) {
				lines = append(lines, m.host(&p.Egress[i], host.Pattern)...)
			}
		}
	}
	ask := func(origin policy.Origin, notation string) {
		if access, err := policy.ParseAccess(notation); err == nil && m.isHere(origin) {
			lines = append(lines, m.decision(access))
		}
	}
	for _, rule := range p.Network.Listen {
		ask(rule.Origin, fmt.Sprint("listen ", rule.Port))
	}
	for _, rule := range p.Network.Sockets {
		ask(rule.Origin, "connect unix:"+string(rule.Path))
	}
	for _, program := range p.Programs {
		ask(program.Origin, "exec "+program.Name)
	}
	for _, rule := range slices.Concat(p.Syscalls.Allow, p.Syscalls.Deny) {
		for _, name := range policy.SyscallNames() {
			if m.isHere(rule.Origin) && rule.Covers(name) {
				ask(rule.Origin, "syscall "+name)
			}
		}
	}
	for _, pass := range p.Env.Pass {
		if !strings.Contains(pass.Pattern, "*") {
			ask(pass.Origin, "env "+pass.Pattern)
		}
	}
	for _, test := range p.Tests {
		for _, claim := range test.Claims {
			ask(claim.Origin, claim.Access.String())
		}
	}
	return lines
}

func (m meaning) decision(access policy.Access) string {
	decision := m.Decide(access)
	line := fmt.Sprintf("%-5s %s: %s", decision.Effect, access, decision.Reason)
	if decision.Origin.File != "" && !m.isHere(decision.Origin) {
		line += " (" + decision.Origin.Editable().String() + ")"
	}
	return line
}

func (m meaning) path(rule policy.PathRule) []string {
	lines := []string{rule.String()}
	if rule.Origin.FromPreset() || rule.Path.IsGlob() {
		return lines
	}
	layout := policy.AssumedLayout()
	dir := layout.Resolve(rule.Path)
	// A directory itself cannot be deleted, which says nothing of its content.
	subject := rule.Path
	if rule.Path.IsFolder() {
		subject += "FILE"
	}
	for _, verb := range []policy.Verb{policy.Read, policy.Write, policy.Delete, policy.Exec} {
		lines = append(lines, "  "+m.decision(policy.Access{Verb: verb, Path: subject}))
	}
	if !slices.Contains([]policy.PathKind{policy.PathRead, policy.PathWrite, policy.PathExecute}, rule.Kind) {
		return lines
	}
	inside := map[policy.PathKind][]string{}
	for _, guard := range m.Policy().Guards() {
		if fixed, _ := guard.Fixed(); fixed == "" || policy.Within(layout.Resolve(fixed), dir) {
			inside[guard.Kind] = append(inside[guard.Kind], string(guard.Path))
		}
	}
	for _, kind := range []policy.PathKind{policy.PathDeny, policy.PathBlank, policy.PathProtect, policy.PathApprove, policy.PathExcept} {
		const shown = 5
		if paths := inside[kind]; len(paths) > shown {
			lines = append(lines, fmt.Sprintf("  inside it, %s: %s and %d more", kind, strings.Join(paths[:shown], ", "), len(paths)-shown))
		} else if len(paths) > 0 {
			lines = append(lines, fmt.Sprintf("  inside it, %s: %s", kind, strings.Join(paths, ", ")))
		}
	}
	return lines
}

func (m meaning) host(rule *policy.Egress, pattern policy.HostPattern) []string {
	lines := []string{fmt.Sprintf("%s: %s to %s, ports %v", rule, rule.Protocol, pattern, rule.Ports)}
	example := string(pattern)
	if prefix, isRange := pattern.Prefix(); isRange {
		example = prefix.Addr().String()
	}
	host, err := policy.ParseHost(strings.Replace(strings.Replace(example, "*.", "any.", 1), "*", "example.com", 1))
	if err != nil || len(rule.Ports) == 0 {
		return lines
	}
	access := policy.Access{Verb: policy.Connect, Host: host, Port: rule.Ports[0].First}
	if rule.Protocol != policy.HTTP {
		return append(lines, "  "+m.decision(access))
	}
	access.Verb, access.TLS, access.URLPath = policy.Request, access.Port != 80, "/"
	if len(rule.Paths) > 0 {
		lines[0] += fmt.Sprintf(", paths %v", rule.Paths)
		access.URLPath = strings.NewReplacer("**", "any", "*", "any").Replace(string(rule.Paths[0]))
	}
	methods := slices.Concat([]policy.Method{"GET", "POST"}, rule.Methods)
	for i, method := range methods {
		if access.Method = method; slices.Index(methods, method) == i {
			lines = append(lines, "  "+m.decision(access))
		}
	}
	return lines
}
