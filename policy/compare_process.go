package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// process compares the entries that need no search, because each is its own witness.
func (s *search) process() {
	s.probe(AreaPrograms, Access{Verb: Spawn}, "start child processes")
	for _, rule := range s.new.policy.Network.Listen {
		s.probe(AreaNetwork, Access{Verb: Listen, Port: rule.Port}, fmt.Sprintf("listen on port %d of the host's loopback", rule.Port))
	}
	s.syscalls()
	s.passedVariables()
	if !s.boundary {
		s.setVariables()
	}
	s.secretSources()
}

// syscalls records one change for each entry that is added to allow or removed from deny.
func (s *search) syscalls() {
	before, after := s.old.policy.Syscalls, s.new.policy.Syscalls
	if sameName := func(a, b SyscallRule) bool { return a.Name == b.Name }; slices.EqualFunc(before.Allow, after.Allow, sameName) && slices.EqualFunc(before.Deny, after.Deny, sameName) {
		return
	}
	spawns := gains(s.old.Decider, s.new.Decider, Access{Verb: Spawn})
	byCause := map[string][]string{}
	for _, name := range SyscallNames() {
		a := Access{Verb: Syscall, Name: name}
		if !gains(s.old.Decider, s.new.Decider, a) || spawns && knownSyscalls().entries[name].family == "fork" {
			continue
		}
		cause := cmp.Or(s.old.Decide(a).Rule, s.new.Decide(a).Rule)
		byCause[cause] = append(byCause[cause], name)
	}
	for _, names := range byCause {
		text := "make the system call "
		if len(names) > 1 {
			text = "make the system calls "
		}
		slices.Sort(names)
		s.probe(AreaKernel, Access{Verb: Syscall, Name: names[0]}, text+joinWithAnd(names))
	}
}

// passedVariables tries each pattern as a literal name. Only a * matches a *, so an old
// pattern that matches that name matches everything that the new pattern does.
func (s *search) passedVariables() {
	pass := func(name string) {
		text := "read the caller's variable " + name
		if strings.Contains(name, "*") {
			text = "read the caller's variables that match " + name
		}
		s.probe(AreaEnvironment, Access{Verb: ReadEnv, Name: name}, text)
	}
	for _, rule := range s.new.policy.Env.Pass {
		pass(rule.Pattern)
	}
	for _, set := range s.old.policy.Env.Set {
		if s.new.entries().set[set.Name] == nil {
			pass(set.Name)
		}
	}
	for _, secret := range s.old.policy.Secrets {
		if pass(secret.Name); secret.Env != "" {
			pass(secret.Env)
		}
	}
}

// setVariables counts any new value as a gain: LD_PRELOAD or GIT_SSH_COMMAND
// changes what programs do, and a value can be a credential.
func (s *search) setVariables() {
	before := map[string]string{}
	for _, set := range s.old.policy.Env.Set {
		before[set.Name] = set.Value
	}
	for _, set := range s.new.policy.Env.Set {
		if value, had := before[set.Name]; !had || value != set.Value {
			// Reports are shared more widely than the policy is, so they show only a digest of
			// the value.
			text := fmt.Sprintf("start with %s set to a new value (digest %s)", set.Name, shortDigest(set.Value))
			s.record(Change{Area: AreaEnvironment, Text: text, Witness: "env.set " + set.Name, Origin: set.Origin})
		}
	}
}

func (s *search) secretSources() {
	before := map[string]string{}
	for _, secret := range s.old.policy.Secrets {
		before[secret.Name] = secretSource(secret)
	}
	for _, secret := range s.new.policy.Secrets {
		was, named := before[secret.Name]
		if source := secretSource(secret); source != was && s.sameSource(&secret) == nil && (named || !s.boundary || secret.Env == "") {
			witness := fmt.Sprintf("secret %s from %s", secret.Name, source)
			s.record(Change{Area: AreaSecrets, Text: "take the " + witness, Witness: witness, Origin: secret.Origin})
		}
	}
}

// sameSource returns the names that a boundary gives to a secret's source. A block's name is the policy's own choice.
func (s *search) sameSource(secret *Secret) (names []string) {
	if !s.boundary {
		return nil
	}
	if s.sources == nil {
		s.sources = map[string][]string{}
		for _, own := range s.old.policy.Secrets {
			s.sources[secretSource(own)] = append(s.sources[secretSource(own)], own.Name)
		}
	}
	return s.sources[secretSource(*secret)]
}

// earlierNames returns the old policy's secrets that say where a secret may go, or nil if a boundary leaves that open.
func (s *search) earlierNames(secret *Secret) []string {
	if names := s.sameSource(secret); names != nil {
		return names
	} else if s.boundary && secret.Env != "" && s.old.hosts().secret[secret.Name] == nil {
		return nil
	}
	return []string{secret.Name}
}

func secretSource(secret Secret) string {
	switch {
	case secret.File != "":
		return "file " + string(secret.File)
	case secret.Command != nil:
		return fmt.Sprintf("command %q", secret.Command)
	}
	return "env " + secret.Env
}
