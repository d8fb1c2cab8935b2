package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// runsOwnCode reports whether some directory is both writable and executable.
func (a *analysis) runsOwnCode() bool {
	return slices.ContainsFunc(a.Tree().Regions(), func(region *policy.Region) bool {
		return region.Rights.Has(policy.MayWrite | policy.MayExecute)
	})
}

func (r *radiusBuilder) programs() {
	p := r.policy
	if p.Programs == nil {
		r.anyProgram()
	} else {
		if len(p.Programs) > 0 {
			listed := distinct(p.Programs, func(program policy.Program) string { return program.Name })
			r.can(Programs, "run "+r.joinAnd(listed, 5)+", and any code that it passes to an interpreter among them", execAccess(p.Programs[0]))
			r.note("The programs list does not limit which code runs: a listed program can use the dynamic loader to run any file that it can map.")
		}
		r.cannot(Programs, "start any "+otherIf(len(p.Programs) > 0)+"program directly",
			execAccess(policy.Program{Name: "curl"}), execAccess(policy.Program{Name: "id"}), execAccess(policy.Program{Name: "unlisted"}))
	}
	if spawn := (policy.Access{Verb: policy.Spawn}); r.allows(spawn) {
		r.can(Programs, "start child processes", spawn)
	} else {
		r.cannot(Programs, "start child processes", spawn)
	}
}

func (r *radiusBuilder) anyProgram() {
	var kinds []string
	var witness policy.Access
	if !r.policy.NoSystem {
		kinds, witness = append(kinds, "the system's programs"), execAccess(policy.Program{Name: "sh"})
	}
	if grants := r.grantsWith(policy.MayExecute); len(grants) > 0 {
		kinds = append(kinds, "those in "+r.joinAnd(r.pathNames(grants), 1))
		witness = cmp.Or(witness, r.witness(policy.Exec, grants[0]))
	}
	if r.runsOwnCode() {
		kinds = append(kinds, "any program that it writes")
	}
	if kinds != nil {
		r.can(Programs, "run "+strings.Join(kinds, ", or "), witness)
	}
}

func (r *radiusBuilder) secrets() {
	stores := r.scan(&credentialStores, policy.Read)
	if descriptions := stores.descriptions(); descriptions != nil {
		r.can(Secrets, "read "+r.joinAnd(descriptions, 3), stores.exposures[0].witness)
	}
	public := slices.DeleteFunc(slices.Sorted(maps.Keys(r.publicDotenv)), func(p policy.Path) bool { return !r.hasRight(r.layout.Resolve(atTop(p)), policy.MayRead) })
	if len(public) > 0 {
		names := distinct(public, func(p policy.Path) string { return string(p) })
		r.can(Secrets, "read "+r.joinAnd(names, 3)+", which paths.except names", policy.Access{Verb: policy.Read, Path: atTop(public[0])})
	}
	r.proxiedSecrets()
	everything := r.environment()
	if stores.guarded.descriptions != nil {
		r.Guarded = append(r.Guarded, Statement{Secrets, "read " + r.joinAnd(stores.guarded.descriptions, 3) + r.exceptClause(pointersTo(r.guards)), stores.guarded.witness})
	}
	if len(stores.exposures) == 0 {
		r.cannot(Secrets, "read the "+otherIf(stores.guarded.descriptions != nil)+"known credential stores of the home directory and the system",
			pathAccesses(policy.Read, "~/.ssh/id_ed25519", "~/.aws/credentials", "/etc/shadow")...)
	}
	// The host's /proc also exposes the environment of each process.
	if !everything && len(r.visibleProcesses().exposures) == 0 {
		r.cannot(Secrets, "read the caller's "+otherIf(len(r.policy.Env.Pass) > 0)+"environment variables, except HOME, PATH, TERM and LANG",
			envAccess("AWS_SECRET_ACCESS_KEY"), envAccess("GITHUB_TOKEN"), envAccess("unlisted"))
	}
}

func (r *radiusBuilder) proxiedSecrets() {
	var uses []string
	var first policy.Access
	for i := range r.policy.Secrets {
		secret := &r.policy.Secrets[i]
		if witness, hosts := r.secretWitness(secret); hosts != nil {
			uses, first = append(uses, r.phrase(secretWithSource(secret)+" at ", hosts, 1)), cmp.Or(first, witness)
		}
	}
	if uses != nil {
		r.can(Secrets, "use "+r.joinAnd(uses, 2)+", through a placeholder", first)
	}
	if first.Verb != "" {
		first.Host = "example.org"
		r.cannot(Secrets, "make the egress proxy send a secret to a host that its block does not name", first)
	}
}

// secretWithSource adds the variable or file that a secret comes from, because its name alone can
// be misleading.
func secretWithSource(secret *policy.Secret) string {
	if source := cmp.Or(secret.Env, string(secret.File), secret.Name); source != secret.Name {
		return secret.Name + " (from " + source + ")"
	}
	return secret.Name
}

// environment adds a statement for env.pass, and reports whether it passes every variable.
func (r *radiusBuilder) environment() bool {
	pass := r.policy.Env.Pass
	if len(pass) == 0 {
		return false
	}
	if slices.ContainsFunc(pass, passesAll) {
		r.can(Secrets, "read the caller's whole environment", envAccess("AWS_SECRET_ACCESS_KEY"))
		return true
	}
	patterns := distinct(pass, func(p policy.EnvPattern) string { return p.Pattern })
	r.can(Secrets, "read the caller's "+r.joinAnd(patterns, 4), envAccess(strings.ReplaceAll(patterns[0], "*", "X")))
	return false
}

func (r *radiusBuilder) kernel() {
	var open, closed []string
	var allowed, denied policy.Access
	for _, feature := range slices.Concat([]kernelFeature{tracing}, riskyFeatures) {
		if witness, ok := r.allowedCall(feature); ok {
			open, allowed = append(open, feature.description), cmp.Or(allowed, witness)
		} else {
			closed, denied = append(closed, feature.description), cmp.Or(denied, syscallAccess(feature.calls[0]))
		}
	}
	kernel := "the host's kernel"
	if r.policy.Isolation != policy.Process && r.policy.Isolation != "" {
		kernel = "the " + string(r.policy.Isolation) + " runtime"
	}
	if r.policy.Isolation == policy.MicroVM {
		r.note("In a microVM the guest's kernel enforces what may be executed, the system calls and the limits on processes. " +
			"A workload that takes over that kernel escapes those, but gains no file, host or secret.")
	}
	text := "make ordinary system calls to " + kernel
	if open != nil {
		text += ", and use " + r.joinAnd(open, 4)
	}
	if extra := r.policy.Syscalls.Allow; len(extra) > 0 {
		text += ", and call " + r.joinAnd(distinct(extra, func(r policy.SyscallRule) string { return r.Name }), 3)
	}
	r.can(Kernel, text, cmp.Or(allowed, syscallAccess("read")))
	// Operations that are submitted through io_uring do not pass through the seccomp filter.
	if _, ring := r.allowedCall(ioUring); ring {
		r.Cannot = slices.DeleteFunc(r.Cannot, func(st Statement) bool {
			return slices.Equal(r.Decide(st.Witness).Layers, []policy.Layer{policy.LayerSeccomp})
		})
		r.note("io_uring is allowed and bypasses seccomp, so denials that only seccomp enforces are not listed.")
	} else if closed != nil {
		r.cannot(Kernel, "use "+r.joinList(closed, 6, "or"), denied)
	}
}

func (r *radiusBuilder) resources() {
	p := r.policy
	quota := func(name policy.QuotaName) string { return p.Quota(name).Text }
	cores, duration := " cores", "for "+quota(policy.QuotaTimeout)
	if quota(policy.QuotaCPU) == "1" {
		cores = " core"
	}
	if p.Quota(policy.QuotaTimeout).Unlimited {
		duration = "with no time limit"
	}
	r.can(Resources, fmt.Sprintf("use %s of memory, %s%s and %s processes, %s",
		quota(policy.QuotaMemory), quota(policy.QuotaCPU), cores, quota(policy.QuotaProcesses), duration), policy.Access{})
	var more []string
	if upload := p.Quota(policy.QuotaUpload); len(r.egressHosts) > 0 && upload.Unlimited {
		more = append(more, "upload without limit")
	} else if len(r.egressHosts) > 0 {
		more = append(more, "upload "+upload.Text)
	}
	if len(r.grantsWith(policy.MayWrite))+len(r.privatePaths(policy.BackedByState)) > 0 {
		if disk := p.Quota(policy.QuotaDisk); disk.Unlimited {
			more = append(more, "fill the disk, because no quota limits the total size of its files")
		} else {
			more = append(more, "add "+disk.Text+" to the disk")
			r.note("quota.disk is sampled, so a run can write somewhat more before it is stopped.")
		}
	}
	if more != nil {
		r.can(Resources, strings.Join(more, ", and "), policy.Access{})
	}
}
