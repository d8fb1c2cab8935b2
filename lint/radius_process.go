package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// runsOwnCode reports whether some directory is both writable and executable.
func (r *reach) runsOwnCode() bool {
	return slices.ContainsFunc(r.Tree().Regions(), func(region *policy.Region) bool {
		return region.Rights.Has(policy.MayWrite | policy.MayExecute)
	})
}

func (s *sketch) programs() {
	p := s.policy
	if p.Programs == nil {
		s.anyProgram()
	} else {
		if len(p.Programs) > 0 {
			listed := describe(p.Programs, func(program policy.Program) string { return program.Name })
			s.can(Programs, "run "+some(listed, 5)+", with any code that an interpreter among them is given", execOf(p.Programs[0]))
			s.note("programs is no limit on code: a listed program can have the dynamic loader run any other that it can map.")
		}
		s.cannot(Programs, "start any "+other(len(p.Programs) > 0)+"program directly",
			execOf(policy.Program{Name: "curl"}), execOf(policy.Program{Name: "id"}), execOf(policy.Program{Name: "unlisted"}))
	}
	if spawn := (policy.Access{Verb: policy.Spawn}); s.allows(spawn) {
		s.can(Programs, "start child processes", spawn)
	} else {
		s.cannot(Programs, "start child processes", spawn)
	}
}

func (s *sketch) anyProgram() {
	var kinds []string
	var witness policy.Access
	if !s.policy.NoSystem {
		kinds, witness = append(kinds, "the system's programs"), execOf(policy.Program{Name: "sh"})
	}
	if grants := s.granting(policy.MayExecute); len(grants) > 0 {
		kinds = append(kinds, "those in "+some(s.pathNames(grants), 1))
		witness = cmp.Or(witness, s.witness(policy.Exec, grants[0]))
	}
	if s.runsOwnCode() {
		kinds = append(kinds, "any that it writes")
	}
	if kinds != nil {
		s.can(Programs, "run "+strings.Join(kinds, ", or "), witness)
	}
}

func (s *sketch) secrets() {
	stores := s.survey(&credentialStores, policy.Read)
	if whats := stores.whats(); whats != nil {
		s.can(Secrets, "read "+some(whats, 3), stores.exposures[0].witness)
	}
	s.brokered()
	everything := s.environment()
	if stores.guarded.whats != nil {
		s.Guarded = append(s.Guarded, Statement{Secrets, "read " + some(stores.guarded.whats, 3), stores.guarded.witness})
	}
	if len(stores.exposures) == 0 {
		s.cannot(Secrets, "read the "+other(stores.guarded.whats != nil)+"known credential stores of the home directory and the system",
			onPaths(policy.Read, "~/.ssh/id_ed25519", "~/.aws/credentials", "/etc/shadow")...)
	}
	// The host's /proc shows environments too.
	if !everything && len(s.processesSeen().exposures) == 0 {
		s.cannot(Secrets, "read the caller's "+other(len(s.policy.Env.Pass) > 0)+"variables, but for HOME, PATH, TERM and LANG",
			readEnv("AWS_SECRET_ACCESS_KEY"), readEnv("GITHUB_TOKEN"), readEnv("unlisted"))
	}
}

func (s *sketch) brokered() {
	var uses []string
	var first policy.Access
	for i := range s.policy.Secrets {
		// Past those that are named, it is enough to count.
		if secret := &s.policy.Secrets[i]; len(uses) > 2 {
			uses = append(uses, secret.Name)
		} else if witness, hosts := s.sending(secret); hosts != nil {
			uses, first = append(uses, secretWithSource(secret)+" at "+some(hosts, 1)), cmp.Or(first, witness)
		}
	}
	if uses != nil {
		s.can(Secrets, "use "+some(uses, 2)+", through a placeholder", first)
	}
	if first.Verb != "" {
		first.Host = "example.org"
		s.cannot(Secrets, "have the gate send a secret to a host that its block does not name", first)
	}
}

// secretWithSource shows what a secret really is, since its name can be anything.
func secretWithSource(secret *policy.Secret) string {
	if source := cmp.Or(secret.Env, string(secret.File), secret.Name); source != secret.Name {
		return secret.Name + " (from " + source + ")"
	}
	return secret.Name
}

// environment states what env.pass lets in, and reports whether that is everything.
func (s *sketch) environment() bool {
	pass := s.policy.Env.Pass
	if len(pass) == 0 {
		return false
	}
	if slices.ContainsFunc(pass, passesAll) {
		s.can(Secrets, "read the caller's whole environment", readEnv("AWS_SECRET_ACCESS_KEY"))
		return true
	}
	patterns := describe(pass, func(p policy.EnvPattern) string { return p.Pattern })
	s.can(Secrets, "read the caller's "+some(patterns, 4), readEnv(strings.ReplaceAll(patterns[0], "*", "X")))
	return false
}

func (s *sketch) kernel() {
	var open, closed []string
	var allowed, denied policy.Access
	for _, feature := range slices.Concat([]kernelFeature{tracing}, riskyFeatures) {
		if witness, ok := s.opens(feature); ok {
			open, allowed = append(open, feature.what), cmp.Or(allowed, witness)
		} else {
			closed, denied = append(closed, feature.what), cmp.Or(denied, syscall(feature.calls[0]))
		}
	}
	kernel := "the host's kernel"
	if s.policy.Isolation != policy.Process && s.policy.Isolation != "" {
		kernel = "the " + string(s.policy.Isolation) + " boundary"
	}
	text := "make ordinary system calls to " + kernel
	if open != nil {
		text += ", and use " + some(open, 4)
	} else if extra := s.policy.Syscalls.Allow; len(extra) > 0 {
		text += ", and " + some(describe(extra, func(r policy.SyscallRule) string { return r.Name }), 3)
	}
	s.can(Kernel, text, cmp.Or(allowed, syscall("read")))
	// The work that io_uring takes on passes no filter.
	if _, ring := s.opens(ioUring); ring {
		s.Cannot = slices.DeleteFunc(s.Cannot, func(st Statement) bool {
			return slices.Equal(s.Decide(st.Witness).Layers, []policy.Layer{policy.LayerSeccomp})
		})
		s.note("io_uring is allowed, so nothing that seccomp alone enforces is listed under cannot.")
	} else if closed != nil {
		s.cannot(Kernel, "use "+listed(closed[:min(len(closed), 6)], 6, "or"), denied)
	}
}

func (s *sketch) resources() {
	p := s.policy
	quota := func(name policy.QuotaName) string { return p.Quota(name).Text }
	cores, duration := " cores", "for "+quota(policy.QuotaTimeout)
	if quota(policy.QuotaCPU) == "1" {
		cores = " core"
	}
	if p.Quota(policy.QuotaTimeout).Unlimited {
		duration = "for ever"
	}
	s.can(Resources, fmt.Sprintf("use %s of memory, %s%s and %s processes, %s",
		quota(policy.QuotaMemory), quota(policy.QuotaCPU), cores, quota(policy.QuotaProcesses), duration), policy.Access{})
	var more []string
	if upload := p.Quota(policy.QuotaUpload); len(s.outlets) > 0 && upload.Unlimited {
		more = append(more, "upload without limit")
	} else if len(s.outlets) > 0 {
		more = append(more, "upload "+upload.Text)
	}
	if len(s.granting(policy.MayWrite))+len(s.privatePaths(policy.BackedByState)) > 0 {
		more = append(more, "fill the disk, since no quota counts its files")
	}
	if more != nil {
		s.can(Resources, strings.Join(more, ", and "), policy.Access{})
	}
}
