package policy

import (
	"fmt"
	"slices"
)

// SyscallAction is what the seccomp filter does with a call.
type SyscallAction uint8

// The actions.
const (
	// SyscallAbsent fails with ENOSYS, like a call that the model does not know. Programs
	// then fall back to an older call.
	SyscallAbsent SyscallAction = iota
	// SyscallRefused fails with EPERM.
	SyscallRefused
	// SyscallAllowed allows the call, if its arguments pass the [ArgumentCheck].
	SyscallAllowed
)

// ArgumentCheck limits the arguments of an allowed call. Its text is a clause
// for a message. Other arguments get EPERM.
type ArgumentCheck string

// The checks.
const (
	AnyArguments     ArgumentCheck = ""
	NoNamespaces     ArgumentCheck = "without namespace flags, which need all of @namespaces"
	OnlyThreads      ArgumentCheck = "for threads only"
	OnlyPlainThreads ArgumentCheck = "for threads only, without namespace flags"
	CommonSockets    ArgumentCheck = "for Unix, IPv4, IPv6 and netlink route sockets"
	UnixSockets      ArgumentCheck = "for Unix sockets"
	NoTyping         ArgumentCheck = "without TIOCSTI and TIOCLINUX"
	NoSetID          ArgumentCheck = "without setuid and setgid bits"
	OwnLimits        ArgumentCheck = "to read limits, or set the caller's own"
	SealedMemfd      ArgumentCheck = "with MFD_NOEXEC_SEAL, since programs is set"
)

// SyscallVerdict is the filter's treatment of one call.
type SyscallVerdict struct {
	Name   string
	Action SyscallAction
	Check  ArgumentCheck
}

// SyscallFilter returns the verdict on every known call, in the order of
// [SyscallNames]. It fails for a rule that names no call or denies an essential one.
func (p *Policy) SyscallFilter() ([]SyscallVerdict, error) {
	for _, rule := range p.Syscalls.Allow {
		if err := checkSyscallRule(rule.Name); err != nil {
			return nil, fmt.Errorf("syscalls.allow: %w", err)
		}
	}
	for _, rule := range p.Syscalls.Deny {
		if err := checkSyscallDeny(rule.Name); err != nil {
			return nil, fmt.Errorf("syscalls.deny: %w", err)
		}
	}
	names := knownSyscalls().names
	verdicts := make([]SyscallVerdict, len(names))
	for i, name := range names {
		verdicts[i] = SyscallVerdict{Name: name, Action: SyscallRefused}
		if hidesArguments(name) || p.deniesOnlyExactly(name) {
			verdicts[i].Action = SyscallAbsent
		} else if p.passesFilter(name) {
			verdicts[i].Action, verdicts[i].Check = SyscallAllowed, p.argumentCheck(name)
		}
	}
	return verdicts, nil
}

// deniesOnlyExactly reports whether the call is denied and its variants are not, so that a program should try one of them.
func (p *Policy) deniesOnlyExactly(name string) (denied bool) {
	for _, rule := range p.Syscalls.Deny {
		if rule.Covers(name) {
			if denied = rule.isExact(); !denied {
				break
			}
		}
	}
	return denied
}

// hidesArguments reports whether a call passes its flags in memory, which a seccomp filter
// cannot read.
func hidesArguments(name string) bool { return name == "clone3" || name == "openat2" }

func ruleCovering(rules []SyscallRule, name string) (SyscallRule, bool) {
	if i := slices.IndexFunc(rules, func(r SyscallRule) bool { return r.Covers(name) }); i >= 0 {
		return rules[i], true
	}
	return SyscallRule{}, false
}

func (p *Policy) passesFilter(name string) bool { return p.decideDirectSyscall(name).Effect == Allow }

// decideDirectSyscall decides whether the filter allows the call with at least some
// arguments.
func (p *Policy) decideDirectSyscall(name string) Decision {
	entry, known := knownSyscalls().entries[name]
	if rule, ok := ruleCovering(p.Syscalls.Deny, name); ok {
		return syscallDeniedBy(rule)
	}
	switch {
	case !known:
		return ungranted("the allowlist lacks "+name, LayerSeccomp)
	case hidesArguments(name):
		return ungranted(fmt.Sprintf("a filter cannot check the arguments of %s, so programs get ENOSYS and use an older call", name), LayerSeccomp)
	case entry.family == "fork":
		return p.decideSpawn()
	case entry.group.standard:
		return allowedBy("the default allowlist", Origin{}, LayerSeccomp)
	}
	if rule, ok := ruleCovering(p.Syscalls.Allow, name); ok {
		return allowedBy(fmt.Sprintf("syscalls.allow %q", rule.Name), rule.Origin, LayerSeccomp)
	}
	return ungranted("the allowlist lacks "+name+", which is in "+entry.group.name, LayerSeccomp)
}

func syscallDeniedBy(rule SyscallRule) Decision {
	return deniedByEntry(CauseSyscallDeny, Entry{List: "syscalls.deny", Value: rule.Name}, rule.Origin, LayerSeccomp)
}

func (p *Policy) decideSyscall(name string) Decision {
	decision := p.decideDirectSyscall(name)
	if decision.Effect == Allow {
		if check := p.argumentCheck(name); check != AnyArguments {
			decision.Reason += ", " + string(check)
		}
		return decision
	}
	if ioUring := p.decideDirectSyscall("io_uring_setup"); ioUring.Effect == Allow && ioUringCanDo(name) {
		ioUring.Cause = CauseIOUring
		ioUring.Reason = fmt.Sprintf("%s grants io_uring, which does the work of %s without passing through the seccomp filter", ioUring.Rule, name)
		return ioUring
	}
	return decision
}

// ioUringCanDo reports whether io_uring can do the work of a call. It errs toward true,
// because each kernel release adds operations.
func ioUringCanDo(name string) bool {
	switch SyscallGroup(name) {
	case "@files", "@attributes", "@io", "@aio", "@network", "@threads", "@time":
		return true
	}
	return name == "madvise" || name == "waitid" || name == "wait4"
}

// decideSpawn also checks syscalls.deny. The C library forks with clone, so denying either
// fork or clone has to prevent both from creating a process.
func (p *Policy) decideSpawn() Decision {
	capability, ok := p.capability(SpawnProcess)
	if !ok {
		return ungranted("capabilities lacks spawn_process", LayerSeccomp)
	}
	for _, rule := range p.Syscalls.Deny {
		if rule.Covers("clone") || rule.Covers("fork") && !rule.isExact() {
			return syscallDeniedBy(rule)
		}
	}
	return allowedBy("capability spawn_process", capability.Origin, LayerSeccomp)
}

// argumentCheck depends only on what [Decider.Decide] reports, so whenever a check is
// relaxed, a comparison finds a gained access.
func (p *Policy) argumentCheck(name string) ArgumentCheck {
	switch knownSyscalls().entries[name].family {
	case "clone":
		switch spawn := p.decideSpawn().Effect == Allow; {
		case spawn:
			return p.namespaceCheck()
		case p.namespaceCheck() == AnyArguments:
			return OnlyThreads
		}
		return OnlyPlainThreads
	case "unshare":
		return p.namespaceCheck()
	case "socket":
		return CommonSockets
	case "socketpair":
		return UnixSockets
	case "ioctl":
		return NoTyping
	// The kernel ignores these bits in the mode of mkdir.
	case "chmod", "open", "mknod":
		return NoSetID
	case "prlimit64":
		return OwnLimits
	case "memfd_create":
		if p.Programs != nil {
			return SealedMemfd
		}
	}
	return AnyArguments
}

func (p *Policy) namespaceCheck() ArgumentCheck {
	if p.passesFilter("unshare") && p.passesFilter("setns") {
		return AnyArguments
	}
	return NoNamespaces
}
