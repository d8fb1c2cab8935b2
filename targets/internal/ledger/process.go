package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Quotas records a gap for each limit in force but the enforced ones. The
// network's count only if something can connect.
func (l *Ledger) Quotas(connected bool, enforced ...policy.QuotaName) {
	network := []policy.QuotaName{policy.QuotaConnections, policy.QuotaConnectTimeout, policy.QuotaUpload, policy.QuotaDownload}
	for _, name := range policy.QuotaNames() {
		limit := l.Policy.Quota(name)
		if !limit.Unlimited && !slices.Contains(enforced, name) && (connected || !slices.Contains(network, name)) {
			l.Gap(export.Quota(name), "the export has no such limit", limit.Origin, fmt.Sprintf("pass quota.%s = %s", name, limit.Text))
		}
	}
}

// Supervisor records what only sbxc's own supervisor does, and so no export.
func (l *Ledger) Supervisor() {
	p := l.Policy
	if in := p.Input; in != nil && (in.MaxSize != nil && !in.MaxSize.Unlimited || in.Schema != "" || len(in.Reject) > 0) {
		l.Gap(export.Input, "only sbxc run checks input", in.Origin, "take input that the policy rejects")
	}
	if p.Output != nil {
		for _, stream := range p.Output.Redact {
			l.Gap(export.Output, "only sbxc run masks output", p.Output.Origin, fmt.Sprintf("print a credential on %s", stream))
		}
	}
	for _, pool := range p.Pools {
		if pool.Sandboxes != 0 || pool.Memory != 0 {
			l.Gap(export.Pool, "only sbxc run admits to a pool", pool.Origin, fmt.Sprintf("start when pool %q is full", pool.Name))
		}
	}
	for _, secret := range p.Secrets {
		l.Loss(export.Secrets, "there is no gate to add it, and the export does not hand it to the workload", secret.Origin, "send the secret "+secret.Name)
	}
}

// Isolation records a gap if a boundary is weaker than the policy asks.
func (l *Ledger) Isolation(boundary policy.Isolation) {
	if want := l.Policy.Isolation; !boundary.Meets(want) {
		why := fmt.Sprintf("the policy asks for isolation = %q", want)
		l.Gap(export.Isolation, why, l.Policy.Origin, fmt.Sprintf("run under %s isolation", boundary))
	}
}

// Unfiltered records that system calls meet no filter.
func (l *Ledger) Unfiltered(why string) {
	witnesses := Accesses("syscall keyctl", "syscall ptrace")
	for _, name := range policy.SyscallNames() {
		witnesses = append(witnesses, policy.Access{Verb: policy.Syscall, Name: name})
	}
	l.Allows(export.Syscalls, why, policy.Origin{}, witnesses...)
	l.Spawns(why)
}

// Spawns records that child processes can start.
func (l *Ledger) Spawns(why string) {
	l.Allows(export.Spawn, why, policy.Origin{}, policy.Access{Verb: policy.Spawn})
}

// AnyProgram records that programs is not enforced.
func (l *Ledger) AnyProgram(why string) {
	if l.Policy.Programs != nil {
		l.Allows(export.Programs, why, l.Policy.Origin, Accesses("exec sh", "exec env", "exec ./"+Example+"/"+Example)...)
	}
}

// Inherits records that the workload has all of its caller's variables.
func (l *Ledger) Inherits(why string) {
	witnesses := Accesses("env AWS_SECRET_ACCESS_KEY", "env EXAMPLE")
	for _, name := range l.Withheld() {
		witnesses = append(witnesses, policy.Access{Verb: policy.ReadEnv, Name: name})
	}
	l.Allows(export.Env, why, policy.Origin{}, witnesses...)
	for _, set := range l.Policy.Env.Set {
		l.Loss(export.Env, "the export sets no variable", set.Origin, "env.set "+set.Name)
	}
}

// Withheld lists the variables that secrets take, which no pattern passes.
func (l *Ledger) Withheld() []string {
	var names []string
	for _, secret := range l.Policy.Secrets {
		if names = append(names, secret.Name); secret.Env != "" {
			names = append(names, secret.Env)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Variable is a name and its value.
type Variable struct{ Name, Value string }

// Variables returns env.set over a target's own values, in order of name. A name
// that is no identifier is a loss, as most formats would read it as something else.
func (l *Ledger) Variables(base ...Variable) []Variable {
	values := map[string]string{}
	for _, v := range base {
		values[v.Name] = v.Value
	}
	for _, set := range l.Policy.Env.Set {
		if !IsIdentifier(set.Name) {
			l.Loss(export.Env, oddName, set.Origin, "env.set "+set.Name)
			continue
		}
		values[set.Name] = set.Value
		for anchor, directory := range map[string]string{"./": l.Layout.Workspace, "~/": l.Layout.Home} {
			if rest, ok := strings.CutPrefix(set.Value, anchor); ok && rest == "" {
				values[set.Name] = directory
			} else if ok {
				values[set.Name] = directory + "/" + rest
			}
		}
	}
	var variables []Variable
	for _, name := range slices.Sorted(maps.Keys(values)) {
		variables = append(variables, Variable{name, values[name]})
	}
	return variables
}

const oddName = "the export takes only names of letters, digits and _"

// IsIdentifier reports whether a shell would take the text as a variable's name.
func IsIdentifier(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

// Passed lists the caller's variables that get in, for a target that passes them
// by name and sets HOME, PATH and TMPDIR itself.
func (l *Ledger) Passed() []string {
	var names []string
	for _, pass := range append([]policy.EnvPattern{{Pattern: "LANG"}, {Pattern: "TERM"}}, l.Policy.Env.Pass...) {
		a := policy.Access{Verb: policy.ReadEnv, Name: pass.Pattern}
		switch {
		case strings.Contains(a.Name, "*"):
			l.Refuses(export.Env, "the export passes variables by name, and knows no patterns", pass.Origin, a)
		case !IsIdentifier(a.Name):
			l.Refuses(export.Env, oddName, pass.Origin, a)
		case !l.Denies(a) && !slices.Contains([]string{"HOME", "PATH", "TMPDIR"}, a.Name):
			names = append(names, a.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NoCaller records that env.pass has nothing to pass.
func (l *Ledger) NoCaller() {
	for _, pass := range l.Policy.Env.Pass {
		l.Refuses(export.Env, "there is no caller whose variables could pass", pass.Origin, policy.Access{Verb: policy.ReadEnv, Name: pass.Pattern})
	}
}
