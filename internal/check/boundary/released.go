package boundary

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/syscallset"
	"github.com/sbxc/sbxc/policy"
)

// releasedCalls returns the calls that a bundle of a released sbxc may keep, although this
// build's filter may refuse some of them for every policy. They are those that the release
// allowed for both the bundle's policy and the boundary, less any that the boundary denies
// by a rule of its own. So the bundle is exactly as confined as when it passed the boundary
// under the release, and the boundary's owner can still insist on a refusal.
func releasedCalls(s *syscallset.Space, arch architecture, p, boundary *policy.Policy) syscallset.Set {
	decider := boundary.Decider(policy.AssumedLayout())
	forPolicy, forBoundary := newReleasedFilter(s, p), newReleasedFilter(s, boundary)
	return arch.calls(s, func(name string) syscallset.Set {
		// A decision names no rule when a call is merely absent from the allowlist.
		if d := decider.Decide(policy.Access{Verb: policy.Syscall, Name: name}); d.Effect == policy.Deny && d.Rule != "" {
			return syscallset.None
		}
		return s.And(forPolicy.arguments(name), forBoundary.arguments(name))
	})
}

// releasedFilter describes the filter that the released sbxc generates for a policy. It is
// a record of bundles that exist, so it must not follow changes to the generator, and it
// shares no table with it.
type releasedFilter struct {
	*syscallset.Space
	policy *policy.Policy
	calls  map[string]releasedCall
}

type releasedCall struct {
	group string
	// family is the first of the call's variants.
	family    string
	byDefault bool
}

func newReleasedFilter(s *syscallset.Space, p *policy.Policy) releasedFilter {
	calls := map[string]releasedCall{}
	for _, group := range releasedGroups {
		for variants := range strings.FieldsSeq(group.calls) {
			names := strings.Split(variants, "/")
			for _, name := range names {
				calls[name] = releasedCall{group.name, names[0], group.byDefault}
			}
		}
	}
	return releasedFilter{s, p, calls}
}

func (f releasedFilter) covered(name string, rules []policy.SyscallRule) bool {
	call := f.calls[name]
	return slices.ContainsFunc(rules, func(r policy.SyscallRule) bool {
		return r.Name == call.group || r.Name == "="+name || f.calls[r.Name].family == call.family
	})
}

// allows reports whether the filter lets a call through with any arguments at all.
func (f releasedFilter) allows(name string) bool {
	call, known := f.calls[name]
	switch {
	case !known, name == "clone3", name == "openat2", f.covered(name, f.policy.Syscalls.Deny):
		return false
	case call.family == "fork":
		return f.policy.Has(policy.SpawnProcess) && f.allows("clone")
	}
	return call.byDefault || f.covered(name, f.policy.Syscalls.Allow)
}

// arguments returns the arguments with which the filter lets a call through.
func (f releasedFilter) arguments(name string) syscallset.Set {
	const (
		cloneThread  = 0x10000
		cloneNewTime = 0x80
		// cloneNamespaces holds the other CLONE_NEW flags.
		cloneNamespaces = 0x7e020000

		afUnix, afInet, afInet6, afNetlink = 1, 2, 10, 16
		netlinkRoute                       = 0
		tiocsti, tioclinux                 = 0x5412, 0x541c
		setIDBits                          = 0o6000
		// creatingFlags is O_CREAT and the bit that distinguishes O_TMPFILE.
		creatingFlags = 0x40 | 0x400000
		mfdNoexecSeal = 0x8
	)
	if !f.allows(name) {
		return syscallset.None
	}
	is := func(index uint, value uint64) syscallset.Set { return argumentIs(f.Space, index, value) }
	has := func(index uint, bits uint32) syscallset.Set { return f.Masked(syscallset.Low(index), bits, bits) }
	lacks := func(index uint, bits uint32) syscallset.Set { return f.Masked(syscallset.Low(index), bits, 0) }
	namespaces := f.allows("unshare") && f.allows("setns")

	switch name {
	case "clone":
		flags := syscallset.All
		if !namespaces {
			flags = lacks(0, cloneNamespaces)
		}
		if !f.allows("fork") {
			flags = f.And(flags, has(0, cloneThread))
		}
		return flags
	case "unshare":
		if !namespaces {
			return lacks(0, cloneNamespaces|cloneNewTime)
		}
	case "socket":
		return f.Or(f.Or(is(0, afUnix), is(0, afInet)), f.Or(is(0, afInet6), f.And(is(0, afNetlink), is(2, netlinkRoute))))
	case "socketpair":
		return is(0, afUnix)
	case "ioctl":
		return f.Not(f.Or(f.Equal(syscallset.Low(1), tiocsti), f.Equal(syscallset.Low(1), tioclinux)))
	case "open":
		return f.Or(lacks(1, creatingFlags), lacks(2, setIDBits))
	case "openat":
		return f.Or(lacks(2, creatingFlags), lacks(3, setIDBits))
	case "creat", "chmod", "fchmod", "mkdir", "mknod":
		return lacks(1, setIDBits)
	case "fchmodat", "fchmodat2", "mkdirat", "mknodat":
		return lacks(2, setIDBits)
	case "prlimit64":
		return f.Or(is(0, 0), is(2, 0))
	case "memfd_create":
		if f.policy.Programs != nil {
			return has(1, mfdNoexecSeal)
		}
	}
	return syscallset.All
}
