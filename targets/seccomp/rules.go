package seccomp

import (
	"math/bits"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sbxc/sbxc/policy"
)

// These kernel constants are the same on both architectures. They are defined here so that
// the package builds on any operating system.
const (
	eperm  = 1
	enosys = 38

	cloneThread = 0x10000
	// cloneNamespaces is CLONE_NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET.
	cloneNamespaces = 0x7e020000
	// cloneNewTime is a flag only for unshare. For clone that bit is part of the exit signal.
	cloneNewTime = 0x80

	afUnix       = 1
	afInet       = 2
	afInet6      = 10
	afNetlink    = 16
	netlinkRoute = 0

	tiocsti   = 0x5412
	tioclinux = 0x541c

	setIDBits = 0o6000
	// creatingFlags is O_CREAT and O_TMPFILE's own bit. Without them open ignores its mode.
	creatingFlags = 0x40 | 0x400000

	mfdNoexecSeal = 0x8

	lowWord = 0xffffffff
)

// condition tests one argument. With specs.OpMaskedEqual, Value is the mask and ValueTwo
// is the required result.
type condition = specs.LinuxSeccompArg

// rule allows or refuses a call whose arguments meet all of its conditions.
type rule struct {
	allow bool
	when  []condition
}

func allow(when ...condition) rule  { return rule{true, when} }
func refuse(when ...condition) rule { return rule{false, when} }

func masked(arg uint, mask, want uint64) condition {
	return condition{Index: arg, Op: specs.OpMaskedEqual, Value: mask, ValueTwo: want}
}

func compare(arg uint, op specs.LinuxSeccompOperator, value uint64) condition {
	return condition{Index: arg, Op: op, Value: value}
}

// rulesFor returns rules that cover all arguments, and in which no two rules with
// different results overlap. libseccomp needs that: it does not order rules, it tests an
// argument only once per rule, and it has one default for all calls.
//
// The kernel reads only the low half of a register that holds an int. So a rule that
// matches bad values masks off the high half, and a rule that matches good values compares
// the whole register. Extra high bits can then only cause a refusal.
func rulesFor(v policy.SyscallVerdict) []rule {
	switch v.Action {
	case policy.SyscallAbsent:
		return nil
	case policy.SyscallRefused:
		return []rule{refuse()}
	}
	switch v.Check {
	case policy.AnyArguments:
		return []rule{allow()}
	case policy.NoNamespaces:
		if v.Name == "unshare" {
			return onlyBits(0, cloneNamespaces|cloneNewTime, 0)
		}
		return onlyBits(0, cloneNamespaces, 0)
	case policy.OnlyThreads:
		return onlyBits(0, cloneThread, cloneThread)
	case policy.OnlyPlainThreads:
		return onlyBits(0, cloneThread|cloneNamespaces, cloneThread)
	case policy.CommonSockets:
		return socketRules()
	case policy.UnixSockets:
		return []rule{allow(compare(0, specs.OpEqualTo, afUnix)), refuse(compare(0, specs.OpNotEqual, afUnix))}
	case policy.NoTyping:
		return allButTwo(1, tiocsti, tioclinux)
	case policy.NoSetID:
		return modeRules(v.Name)
	case policy.OwnLimits:
		const pid, newLimit = 0, 2
		return []rule{
			allow(compare(pid, specs.OpEqualTo, 0)),
			allow(compare(pid, specs.OpNotEqual, 0), compare(newLimit, specs.OpEqualTo, 0)),
			refuse(compare(pid, specs.OpNotEqual, 0), compare(newLimit, specs.OpNotEqual, 0)),
		}
	case policy.SealedMemfd:
		return onlyBits(1, mfdNoexecSeal, mfdNoexecSeal)
	}
	return []rule{refuse()}
}

// eachBit yields the set bits of mask, lowest first.
func eachBit(mask uint64) func(func(uint64) bool) {
	return func(yield func(uint64) bool) {
		for rest := mask; rest != 0 && yield(1<<bits.TrailingZeros64(rest)); rest &= rest - 1 {
		}
	}
}

// onlyBits allows the call when arg&mask == want.
func onlyBits(arg uint, mask, want uint64) []rule {
	rules := []rule{allow(masked(arg, mask, want))}
	for bit := range eachBit(mask) {
		rules = append(rules, refuse(masked(arg, bit, ^want&bit)))
	}
	return rules
}

// allButTwo refuses two values of an int. Any other value either differs from both in a
// bit that they share, or has a third pattern in the bits where they differ.
func allButTwo(arg uint, a, b uint64) []rule {
	rules := []rule{refuse(masked(arg, lowWord, a)), refuse(masked(arg, lowWord, b))}
	differing := a ^ b
	for pattern := range differing + 1 {
		if pattern&^differing == 0 && pattern != a&differing && pattern != b&differing {
			rules = append(rules, allow(masked(arg, differing, pattern)))
		}
	}
	for bit := range eachBit(lowWord &^ differing) {
		rules = append(rules, allow(masked(arg, bit, ^a&bit)))
	}
	return rules
}

func socketRules() []rule {
	const family, protocol = 0, 2
	netlink := compare(family, specs.OpEqualTo, afNetlink)
	rules := []rule{
		allow(netlink, compare(protocol, specs.OpEqualTo, netlinkRoute)),
		refuse(netlink, compare(protocol, specs.OpNotEqual, netlinkRoute)),
		refuse(compare(family, specs.OpGreaterThan, afNetlink)),
	}
	for value := range uint64(afNetlink) {
		common := value == afUnix || value == afInet || value == afInet6
		rules = append(rules, rule{common, []condition{compare(family, specs.OpEqualTo, value)}})
	}
	return rules
}

func modeRules(name string) []rule {
	switch name {
	case "open":
		return openRules(1)
	case "openat":
		return openRules(2)
	case "fchmodat", "fchmodat2", "mknodat":
		return onlyBits(2, setIDBits, 0)
	}
	return onlyBits(1, setIDBits, 0)
}

// openRules checks the mode, which is the argument after the flags, only when a file is
// created. Otherwise that register has an arbitrary value.
func openRules(flags uint) []rule {
	rules := []rule{allow(masked(flags, creatingFlags, 0))}
	for bit := range eachBit(creatingFlags) {
		for _, mode := range onlyBits(flags+1, setIDBits, 0) {
			rules = append(rules, rule{mode.allow, append([]condition{masked(flags, bit, bit)}, mode.when...)})
		}
	}
	return rules
}
