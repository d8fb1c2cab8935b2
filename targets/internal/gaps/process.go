package gaps

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/envvalue"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Quotas records a gap for each limited quota that is not among the enforced ones. Network
// quotas apply only if the workload is connected.
func (rec *Recorder) Quotas(connected bool, enforced ...policy.QuotaName) {
	network := []policy.QuotaName{policy.QuotaConnections, policy.QuotaConnectTimeout, policy.QuotaUpload, policy.QuotaDownload}
	for _, name := range policy.QuotaNames() {
		limit := rec.Policy.Quota(name)
		if !limit.Unlimited && !slices.Contains(enforced, name) && (connected || !slices.Contains(network, name)) {
			rec.Gap(export.Quota(name), "the export has no such limit", limit.Origin, fmt.Sprintf("pass quota.%s = %s", name, limit.Text))
		}
	}
}

// SupervisorFeatures records the features that only sbxc's supervisor provides, and that every
// export therefore lacks.
func (rec *Recorder) SupervisorFeatures() {
	rec.brokerFeatures()
	p := rec.Policy
	if in := p.Input; in != nil && (in.MaxSize != nil && !in.MaxSize.Unlimited || in.Schema != "" || len(in.Reject) > 0) {
		rec.Gap(export.Input, "only sbxc run checks input", in.Origin, "take input that the policy rejects")
	}
	if p.Output != nil {
		for _, stream := range p.Output.Redact {
			rec.Gap(export.Output, "only sbxc run redacts output", p.Output.Origin, fmt.Sprintf("print a credential on %s", stream))
		}
	}
	for _, pool := range p.Pools {
		if pool.Sandboxes != 0 || pool.Memory != 0 {
			rec.Gap(export.Pool, "only sbxc run enforces pool limits", pool.Origin, fmt.Sprintf("start when pool %q is full", pool.Name))
		}
	}
	for _, secret := range p.Secrets {
		rec.Loss(export.Secrets, "there is no egress proxy to inject it, and the export does not pass it to the workload", secret.Origin, "send the secret "+secret.Name)
	}
}

// Isolation records a gap if the export's isolation is weaker than the policy requires.
func (rec *Recorder) Isolation(isolation policy.Isolation) {
	if want := rec.Policy.Isolation; !isolation.Meets(want) {
		why := fmt.Sprintf("the policy requires isolation = %q", want)
		rec.Gap(export.Isolation, why, rec.Policy.Origin, fmt.Sprintf("run under %s isolation", isolation))
	}
}

// SyscallsUnrestricted records that system calls are not filtered.
func (rec *Recorder) SyscallsUnrestricted(why string) {
	witnesses := Accesses("syscall keyctl", "syscall ptrace")
	for _, name := range policy.SyscallNames() {
		witnesses = append(witnesses, policy.Access{Verb: policy.Syscall, Name: name})
	}
	rec.GapIfDenied(export.Syscalls, why, policy.Origin{}, witnesses...)
	rec.SpawnUnrestricted(why)
}

// SpawnUnrestricted records that child processes can start.
func (rec *Recorder) SpawnUnrestricted(why string) {
	rec.GapIfDenied(export.Spawn, why, policy.Origin{}, policy.Access{Verb: policy.Spawn})
}

// ProgramsUnrestricted records that the programs list is not enforced.
func (rec *Recorder) ProgramsUnrestricted(why string) {
	if rec.Policy.Programs != nil {
		rec.GapIfDenied(export.Programs, why, rec.Policy.Origin, Accesses("exec sh", "exec env", "exec ./"+Example+"/"+Example)...)
	}
}

// EnvInherited records that the workload has all of its caller's variables.
func (rec *Recorder) EnvInherited(why string) {
	witnesses := Accesses("env AWS_SECRET_ACCESS_KEY", "env EXAMPLE")
	for _, name := range rec.SecretVariables() {
		witnesses = append(witnesses, policy.Access{Verb: policy.ReadEnv, Name: name})
	}
	rec.GapIfDenied(export.Env, why, policy.Origin{}, witnesses...)
	for _, set := range rec.Policy.Env.Set {
		rec.Loss(export.Env, "the export sets no variables", set.Origin, "env.set "+set.Name)
	}
}

// SecretVariables lists the variables that belong to secrets. No env.pass pattern passes them.
func (rec *Recorder) SecretVariables() []string {
	var names []string
	for _, secret := range rec.Policy.Secrets {
		if names = append(names, secret.Name); secret.Env != "" {
			names = append(names, secret.Env)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Variable is a name and its value.
type Variable struct{ Name, Value string }

// Variables merges env.set over a target's own variables, and sorts them by name. A name
// that is not an identifier is recorded as a loss, because most formats would misread it.
func (rec *Recorder) Variables(base ...Variable) []Variable {
	values := map[string]string{}
	for _, v := range base {
		values[v.Name] = v.Value
	}
	for _, set := range rec.Policy.Env.Set {
		if !IsIdentifier(set.Name) {
			rec.Loss(export.Env, invalidName, set.Origin, "env.set "+set.Name)
			continue
		}
		values[set.Name] = envvalue.Expand(set.Value, rec.Layout)
	}
	var variables []Variable
	for _, name := range slices.Sorted(maps.Keys(values)) {
		variables = append(variables, Variable{name, values[name]})
	}
	return variables
}

const invalidName = "the export accepts only names made of letters, digits and _"

// IsIdentifier reports whether a shell accepts the text as a variable name.
func IsIdentifier(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

// PassedVariables lists the caller's variables that the policy passes. It is for a target that
// passes variables by name, and sets HOME, PATH and TMPDIR itself.
func (rec *Recorder) PassedVariables() []string {
	var names []string
	for _, pass := range append([]policy.EnvPattern{{Pattern: "LANG"}, {Pattern: "TERM"}}, rec.Policy.Env.Pass...) {
		a := policy.Access{Verb: policy.ReadEnv, Name: pass.Pattern}
		switch {
		case strings.Contains(a.Name, "*"):
			rec.LossIfAllowed(export.Env, "the export passes variables by name, and does not support patterns", pass.Origin, a)
		case !IsIdentifier(a.Name):
			rec.LossIfAllowed(export.Env, invalidName, pass.Origin, a)
		case !rec.Denies(a) && !slices.Contains([]string{"HOME", "PATH", "TMPDIR"}, a.Name):
			names = append(names, a.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// EnvPassDropped records a loss for each env.pass entry, for a target that has no calling process.
func (rec *Recorder) EnvPassDropped() {
	for _, pass := range rec.Policy.Env.Pass {
		rec.LossIfAllowed(export.Env, "there is no calling process to pass variables from", pass.Origin, policy.Access{Verb: policy.ReadEnv, Name: pass.Pattern})
	}
}
