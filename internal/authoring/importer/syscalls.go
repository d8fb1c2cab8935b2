package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// defaultCalls lists the system calls that a policy allows without a syscalls block, and those that it does not.
func defaultCalls() (allowed, refused []string) {
	// Only a rule can make this fail.
	verdicts, _ := (&policy.Policy{Capabilities: []policy.CapabilityRule{{Name: policy.SpawnProcess}}}).SyscallFilter()
	for _, verdict := range verdicts {
		switch verdict.Action {
		case policy.SyscallAllowed:
			allowed = append(allowed, verdict.Name)
		case policy.SyscallRefused:
			refused = append(refused, verdict.Name)
		}
	}
	return allowed, refused
}

// filterCalls denies each call of the default allowlist that the source does not allow in full. It grants no others.
func (d *draft) filterCalls(setting string, allows func(name string) bool) error {
	allowed, refused := defaultCalls()
	for _, name := range allowed {
		switch {
		case allows(name):
		case name == "execve" || name == "mmap":
			return fmt.Errorf("%s does not allow %s with every argument, and no program can start without it", setting, name)
		case slices.Contains([]string{"exit", "exit_group", "rt_sigreturn", "arch_prctl"}, name):
			d.cannotEnforce("%s does not allow %s, which every policy does", setting, name)
		default:
			d.refusedCalls[name] = true
		}
	}
	var groups []string
	for _, name := range refused {
		if allows(name) {
			groups = appendNew(groups, policy.SyscallGroup(name))
		}
	}
	if len(groups) > 0 {
		d.omit("%s: its calls in %s; add those that the work needs to syscalls.allow", setting, strings.Join(groups, ", "))
	}
	return nil
}

// deniedCalls returns the entries of syscalls.deny: a group or a call with its variants where all of that is refused, and else =NAME.
func (d *draft) deniedCalls() (entries []string) {
	allowed, _ := defaultCalls()
	for _, name := range allowed {
		covers := func(entry string) bool { return policy.SyscallRule{Name: entry}.Covers(name) }
		if !d.refusedCalls[name] || slices.ContainsFunc(entries, covers) {
			continue
		}
		for _, entry := range []string{policy.SyscallGroup(name), name, "=" + name} {
			// A denial of fork stops clone from making a process too.
			deniesMore := (entry == "fork" || entry == "vfork") && !d.refusedCalls["clone"] ||
				slices.ContainsFunc(allowed, func(other string) bool {
					return !d.refusedCalls[other] && policy.SyscallRule{Name: entry}.Covers(other)
				})
			if !deniesMore {
				entries = append(entries, entry)
				break
			}
		}
	}
	return entries
}
