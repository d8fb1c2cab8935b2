package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// essentialSyscalls are the calls that every program needs to start and exit. The filter
// is installed before the workload's own execve.
var essentialSyscalls = [...]string{"execve", "exit", "exit_group", "mmap", "arch_prctl", "rt_sigreturn"}

// checkSyscallName accepts the name of one call.
func checkSyscallName(name string) error {
	if SyscallGroup(name) != "" {
		return nil
	}
	if strings.HasPrefix(name, "@") {
		return fmt.Errorf("%q is a group; name one system call", name)
	}
	return unknownSyscall("system call", name, knownSyscalls().names)
}

// checkSyscallRule accepts an entry of syscalls.allow or syscalls.deny.
func checkSyscallRule(name string) error {
	groups := make([]string, len(syscallGroups))
	for i, group := range syscallGroups {
		groups[i] = group.name
	}
	switch {
	case SyscallGroup(name) != "" || slices.Contains(groups, name):
		return nil
	case strings.HasPrefix(name, "="):
		return fmt.Errorf("only syscalls.deny takes =NAME; write %q", name[1:])
	case !strings.HasPrefix(name, "@"):
		return unknownSyscall("system call", name, slices.Concat(knownSyscalls().names, groups))
	case closestSyscall(name, groups) == "":
		return fmt.Errorf("%q is not a group of system calls; the groups are %s", name, strings.Join(groups, ", "))
	}
	return unknownSyscall("group of system calls", name, groups)
}

// checkSyscallDeny is checkSyscallRule for an entry of syscalls.deny.
func checkSyscallDeny(name string) error {
	for _, essential := range essentialSyscalls {
		if (SyscallRule{Name: name}).Covers(essential) {
			return fmt.Errorf("denying %q denies %s, without which no program can run; "+
				"deny other calls by name, or limit what starts with programs", name, essential)
		}
	}
	if call, exact := strings.CutPrefix(name, "="); exact {
		return checkSyscallName(call)
	}
	err := checkSyscallRule(name)
	if err != nil && slices.ContainsFunc(essentialSyscalls[:], SyscallRule{Name: closestSyscall(name, knownSyscalls().names)}.Covers) {
		return fmt.Errorf("%q is not a system call, and no program can run without the one that it resembles", name)
	}
	return err
}

func unknownSyscall(kind, name string, known []string) error {
	if meant := closestSyscall(name, known); meant != "" {
		return fmt.Errorf("%q is not a %s; did you mean %q?", name, kind, meant)
	}
	return fmt.Errorf("%q is not a %s of x86-64 or arm64", name, kind)
}

func closestSyscall(name string, known []string) (closest string) {
	if len(name) > 64 {
		return ""
	}
	name = strings.TrimPrefix(strings.ToLower(name), "sys_")
	least := 3
	for _, candidate := range known {
		// The C library's names for the signal calls have no rt_ prefix.
		if candidate == "rt_"+name {
			return candidate
		}
		if distance := levenshtein.Distance(name, candidate, nil); distance < least {
			closest, least = candidate, distance
		}
	}
	return closest
}
